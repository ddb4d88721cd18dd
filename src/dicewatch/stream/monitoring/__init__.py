"""Health, metrics and reports of activity."""
