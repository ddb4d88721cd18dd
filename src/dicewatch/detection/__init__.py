"""Rolls and time in, messages out. Does no I/O and reads no clock."""
