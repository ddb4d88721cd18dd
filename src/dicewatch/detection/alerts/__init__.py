"""When evidence raises, revises and ends an alert, and what the alert says."""
