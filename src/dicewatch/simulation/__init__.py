"""A simulated floor whose truth is known."""
