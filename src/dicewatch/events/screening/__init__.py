"""Checks on each table's feed as a whole, which the daemon and the file commands share."""
