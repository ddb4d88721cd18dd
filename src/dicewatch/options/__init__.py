"""Every setting, declared once: its type, limits, default and help.

Nothing here loads pydantic, so that `--help` answers at once. `settings.py` reads and checks the values.
"""
