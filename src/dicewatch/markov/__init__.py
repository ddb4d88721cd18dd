"""Markov chains and hidden Markov models. Knows nothing of dice, time or the network."""
