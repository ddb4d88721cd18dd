"""The second stage: a detector on its own log."""
