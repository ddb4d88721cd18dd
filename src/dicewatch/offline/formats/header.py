"""Which column holds which field."""

import json
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Condition, Dialect, die_field
from dicewatch.events.fields import MAX_DICE, shown

Header = dict[str, int]
"""To columns from 0: our field names, each `die_field` and `condition_field`, and the two below."""

DATE = "date"
"""A date in a column apart from its time."""
GUARDED = "offset"
"""Only in the console's export, where an id that a spreadsheet would run has an apostrophe before it."""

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
_EXPORT = ["table_id", "gambler_id", "faces", "ts", "seq", "partition", "offset"]
_DIE = re.compile(r"(?:d|die|dice|face)([0-9]{1,3})")
_NEVER_A_GAMBLER = re.compile(
    r"(dice)?(sum|total)s?|dice|notes?|comments?|remarks?|(roll|throw|trial|row|line)(no|number|index)?"
    r"|index|n|#|unnamed0|indexlevel0|timestamp|datetime|eventtime|time|date|\s*"
)


class NoHeaderError(DicewatchError):
    pass


def condition_field(condition: Condition) -> str:
    return f"at {condition.path}"


def dialect_of(fields: Collection[str], dialect: Dialect) -> Dialect:
    """The console's export is in our own terms, whatever the feed's are."""
    return replace(dialect, names={}, only={}) if GUARDED in fields else dialect


def match_columns(names: Sequence[str], dialect: Dialect) -> Header:
    """Case, spaces and punctuation do not count. A name from the settings has no synonyms."""
    if list(names[: len(_EXPORT)]) == _EXPORT:
        return {field: column for column, field in enumerate(_EXPORT) if field != "partition"}
    keys = [_key(name) for name in names]
    named = dialect.named_paths()
    taken = {_key(path) for path in named.values()}
    paths = dialect.paths() | {
        condition_field(condition): condition.path for condition in dialect.conditions()
    }
    header: Header = {}
    for field, path in paths.items():
        wanted = list(map(_key, dialect.forms(path)))
        if field in _SYNONYMS and field not in named:
            wanted = [key for key in (*wanted, *_SYNONYMS[field]) if key not in taken]
        if key := next((key for key in wanted if key in keys), None):
            header[field] = keys.index(key)
    if "ts" in header and keys[header["ts"]] == "time" and "date" in keys:
        header[DATE] = keys.index("date")
    # Beside a column for each die, one named `dice` holds their total.
    named_dice = die_field(1) in named or "face" in header or _key(dialect.name("faces")) in keys
    if not named_dice and (dice := _die_columns(keys)):
        header.pop("faces", None)
        header |= {die_field(place): column for place, (_, column) in enumerate(dice, 1)}
    return header


def _die_columns(keys: list[str]) -> list[tuple[int, int]]:
    """Each one's number and column. Those such as `d6` and `d20` are kinds of dice, and give none."""
    dice = sorted(
        (int(match[1]), column) for column, key in enumerate(keys) if (match := _DIE.fullmatch(key))
    )
    return dice if len(dice) > 1 and dice[0][0] <= 1 and dice[1][0] <= 2 else []


def has_dice(header: Header) -> bool:
    return not header.keys().isdisjoint(("face", "faces", die_field(1)))


def is_complete(header: Header) -> bool:
    return "gambler_id" in header and has_dice(header)


def find_header(rows: Sequence[Sequence[str]], dialect: Dialect) -> tuple[int, Header]:
    """The first row that names a gambler and a face, or else the best that names a face; and its columns."""
    if not any(any(row) for row in rows):
        raise DicewatchError("it is empty")
    headers = [match_columns(row, dialect) for row in rows]
    index = next((index for index, header in enumerate(headers) if is_complete(header)), None)
    if index is None:
        index = max(range(len(rows)), key=lambda i: (len(headers[i]), has_dice(headers[i]), len(rows[i])))
    _check(rows[index], headers[index], dialect_of(headers[index], dialect))
    return index, headers[index]


def _check(row: Sequence[str], header: Header, dialect: Dialect) -> None:
    def lacking(name: str, advice: str) -> str:
        return f"no column is named {name} (found {', '.join(map(shown, row[:12]))}): {advice}"

    if not has_dice(header):
        name = dialect.name("faces" if "faces" in dialect.names else "face")
        raise NoHeaderError(
            lacking(name, f"add a header row, or name the column with {_flag('face', 'NAME')}")
        )
    keys = [_key(name) for name in row]
    for column in header.values():
        if keys.count(keys[column]) > 1:
            raise DicewatchError(f"two columns are named {shown(row[column])}")
    for field, path in dialect.named_paths().items():
        if field not in header and (field == "gambler_id" or field.startswith("die")):
            raise DicewatchError(lacking(path, "--fields asks for it"))
    for condition in dialect.conditions():
        if condition.wanted and condition_field(condition) not in header:
            raise DicewatchError(lacking(condition.path, "--only asks for it"))
    if die_field(1) in header and "faces" not in dialect.names:
        _check_dice(row, _die_columns(keys))
    unused = (column for column in range(len(row)) if column not in header.values())
    others = [row[column] for column in unused if not _NEVER_A_GAMBLER.fullmatch(keys[column])]
    if "gambler_id" not in header and dialect.has_gamblers and others:
        advice = f"if {' or '.join(map(shown, others[:5]))} is the gambler, name it, as in"
        advice += f" {_flag('gambler_id', others[0][:40])}; if no column is, give {_flag('gambler_id', None)}"
        raise DicewatchError(lacking("gambler_id", advice))


def _check_dice(row: Sequence[str], dice: list[tuple[int, int]]) -> None:
    if len(dice) > MAX_DICE:
        raise DicewatchError(f"it has columns for {len(dice)} dice; the limit is {MAX_DICE}")
    for due, (number, column) in enumerate(dice, dice[0][0]):
        if number != due:
            raise DicewatchError(
                f"the column {shown(row[column])} is out of step with those of the other dice: "
                f"list them, as in {_flag('faces', [row[column][:40] for _, column in dice[:2]])}"
            )


def _flag(field: str, value: object) -> str:
    return f"--fields {shlex.quote(json.dumps({field: value}))}"


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name
