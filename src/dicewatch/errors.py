"""The error that a person can act on."""


class DicewatchError(Exception):
    """A fault in the settings, the input or the surroundings. Its text is one line that names the cause."""
