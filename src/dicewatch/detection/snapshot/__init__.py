"""A detector's state as bytes, and back."""
