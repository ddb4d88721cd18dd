"""Alerts for other systems: schemas and forwarding."""
