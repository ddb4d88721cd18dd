"""The detector over files: scanning, fitting and reports."""
