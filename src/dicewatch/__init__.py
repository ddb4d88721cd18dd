"""Finds loaded dice. As a library: Markov chains and hidden Markov models."""

__version__ = "0.1.0"
