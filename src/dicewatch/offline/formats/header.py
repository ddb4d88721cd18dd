"""Which column holds which field."""

import json
import re
from collections.abc import Sequence
from itertools import takewhile

from dicewatch.errors import DicewatchError
from dicewatch.events.fields import Dialect, shown

Header = dict[str, int]
"""To columns from 0: our field names, `DIE_COLUMNS`, and `date` for a date in a column apart from its time."""

DIE_COLUMNS = tuple(f"die{number}" for number in range(1, 10))

MAX_ROWS_ABOVE_HEADER = 50

# The first that a file has wins.
_SYNONYMS = {
    "gambler_id": ("gambler", "playerid", "player", "shooterid", "shooter"),
    "table_id": ("table",),
    "face": (),
    "faces": ("dice",),
    "ts": ("timestamp", "datetime", "eventtime", "time", "date"),
    "seq": (),
    "void": (),
}


def match_columns(names: Sequence[str], dialect: Dialect) -> Header:
    """Case, spaces and punctuation do not count. A name from the settings has no synonyms."""
    keys = [_key(name) for name in names]
    taken = {_key(name) for name in dialect.names.values()}
    header: Header = {}
    for field, synonyms in _SYNONYMS.items():
        wanted = [_key(dialect.name(field))]
        if field not in dialect.names:
            wanted = [key for key in (*wanted, *synonyms) if key not in taken]
        if key := next((key for key in wanted if key in keys), None):
            header[field] = keys.index(key)
    if "ts" in header and keys[header["ts"]] == "time" and "date" in keys:
        header["date"] = keys.index("date")
    # Beside a column for each die, one named `dice` holds their total.
    if "face" not in header and _key(dialect.name("faces")) not in keys and (dice := _die_columns(keys)):
        header.pop("faces", None)
        header |= dice
    return header


def _die_columns(keys: list[str]) -> Header:
    numbered = [re.sub(r"^(?:d|dice|face)(?=[0-9]$)", "die", key) for key in keys]
    dice = list(takewhile(numbered.__contains__, DIE_COLUMNS))
    return {die: numbered.index(die) for die in dice} if len(dice) > 1 else {}


def is_complete(header: Header) -> bool:
    return "gambler_id" in header and not header.keys().isdisjoint(("face", "faces", "die1"))


def find_header(rows: Sequence[Sequence[str]], dialect: Dialect) -> tuple[int, Header]:
    """The first row that names a gambler and a face, and its columns. Raises DicewatchError if none does."""
    headers = [match_columns(row, dialect) for row in rows]
    for index, (row, header) in enumerate(zip(rows, headers, strict=True)):
        if is_complete(header):
            keys = [_key(name) for name in row]
            for column in header.values():
                if keys.count(keys[column]) > 1:
                    raise DicewatchError(f"two columns are named {shown(row[column])}")
            return index, header
    if not any(any(row) for row in rows):
        raise DicewatchError("it is empty")
    row, header = max(zip(rows, headers, strict=True), key=lambda pair: (len(pair[1]), len(pair[0])))
    missing = "face" if "gambler_id" in header else "gambler_id"
    raise DicewatchError(
        f"no column is named {dialect.name(missing)} (found {', '.join(map(shown, row[:12]))}): "
        f"add a header row, or name the column with --fields '{json.dumps({missing: 'NAME'})}'"
    )


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name
