"""The evidence that a subject's dice are not fair: what it is kept against, and how each throw changes it."""
