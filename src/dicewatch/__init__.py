"""Finds loaded dice. As a library: Markov chains and hidden Markov models."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "HMM",
    "ImpossibleSequenceError",
    "MarkovChain",
    "MarkovError",
    "StreamingDecoder",
    "StreamingFilter",
]

# Loaded on first use: they bring in numba, and every command imports this file.
_MODULES = {
    "HMM": "hmm",
    "ImpossibleSequenceError": "checks",
    "MarkovChain": "chain",
    "MarkovError": "checks",
    "StreamingDecoder": "streaming",
    "StreamingFilter": "streaming",
}

if TYPE_CHECKING:
    from dicewatch.markov.chain import MarkovChain
    from dicewatch.markov.checks import ImpossibleSequenceError, MarkovError
    from dicewatch.markov.hmm import HMM
    from dicewatch.markov.streaming import StreamingDecoder, StreamingFilter
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"dicewatch.markov.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
