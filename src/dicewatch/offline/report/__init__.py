"""A scan's result, for a person."""
