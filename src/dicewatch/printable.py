"""Users' text, made safe to show."""

import unicodedata


def printable(text: str) -> str:
    """Spell out every character that could move the cursor, hide itself or reorder a line.

    A space of any width does none of these.
    """
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else _spelt_out(char)
        for char in text
    )


def _spelt_out(char: str) -> str:
    return char.encode("unicode_escape").decode()
