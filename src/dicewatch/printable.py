"""Users' text, made safe for a terminal."""


def printable(text: str) -> str:
    """Spell out every character that could move the cursor, hide itself or reorder a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
