"""The transition matrix, estimated again from the rolls."""
