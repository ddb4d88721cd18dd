"""Finds loaded dice. As a library: Markov chains and hidden Markov models."""

# Lazy, since they bring in numba, and every command imports this file.
lazy from dicewatch.markov.chain import MarkovChain
lazy from dicewatch.markov.checks import ImpossibleSequenceError, MarkovError
lazy from dicewatch.markov.hmm import HMM
lazy from dicewatch.markov.streaming import StreamingDecoder, StreamingFilter

__version__ = "0.1.0"
__all__ = [
    "HMM",
    "ImpossibleSequenceError",
    "MarkovChain",
    "MarkovError",
    "StreamingDecoder",
    "StreamingFilter",
]
