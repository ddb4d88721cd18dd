"""The console, its API, and the metrics and health endpoints."""
