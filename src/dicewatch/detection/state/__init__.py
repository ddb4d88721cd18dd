"""What is kept about gamblers, in arrays."""
