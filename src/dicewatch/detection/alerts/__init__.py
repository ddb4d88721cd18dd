"""Evidence that dice are not fair, and the alerts that it raises."""
