"""Kernels that count no references."""

from dicewatch.compiling import Function, compiled


def borrowing(function: Function) -> Function:
    """Like `compiled`, for a kernel that only reads and writes the arrays it is given, and makes none.

    numba otherwise counts references, atomically, each time an array is passed to an inlined step. That
    takes ten times as long as a Viterbi step.
    """
    kernel = compiled(function)
    getattr(kernel, "targetoptions", {}).update(_nrt=False, forceinline=True)  # a plain function has none
    return kernel
