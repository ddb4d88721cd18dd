"""How one feed spells its events: where each field is, and which events are rolls. Loads no kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import NamedTuple

FIELD_NAMES = ("table_id", "gambler_id", "face", "faces", "ts", "seq", "void")

_ENVELOPE, _ROW, _OPERATION = "payload.", "after.", "op"
# Debezium's update, delete, truncate and message. An update would count its roll a second time.
_NOT_INSERTS = frozenset("udtm")


def die_field(number: int) -> str:
    """Our name for the field of one die, counted from 1."""
    return f"die{number}"


def spelled(value: object) -> str:
    """A value as a `Condition` compares it, so that it is the same in JSON and in a cell."""
    if value is None or value is ...:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Condition(NamedTuple):
    """A roll's value at a path is among these or, if not `wanted`, is not."""

    path: str
    values: frozenset[str]
    wanted: bool = True


@dataclass(frozen=True)
class Dialect:
    n_faces: int = 6
    names: Mapping[str, str | Sequence[str] | None] = field(default_factory=dict)
    """Our field names to the feed's paths, where they differ. `faces` may have one a die; `gambler_id`, none."""
    unrated_ids: frozenset[str] = frozenset()
    timezone: tzinfo = UTC
    first_face: int = 1
    only: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """Paths, and the values that a roll may have there."""

    @property
    def last_face(self) -> int:
        return self.first_face + self.n_faces - 1

    @property
    def has_gamblers(self) -> bool:
        return self.names.get("gambler_id", "") is not None

    @property
    def is_change_log(self) -> bool:
        """Whether the events are Debezium's, which have a table's row under `after`."""
        return any(path.removeprefix(_ENVELOPE).startswith(_ROW) for path in self.named_paths().values())

    def named_paths(self) -> dict[str, str]:
        """Those that the settings give, by field. Each die's goes by its `die_field`."""
        paths: dict[str, str] = {}
        for ours, theirs in self.names.items():
            if isinstance(theirs, str):
                paths[ours] = theirs
            elif theirs:
                paths |= {die_field(number): path for number, path in enumerate(theirs, 1)}
        return paths

    def paths(self) -> dict[str, str]:
        """By field. One that is not named is under our own name, unless a named path goes through that."""
        named = self.named_paths()
        usual = {ours: _ROW * self.is_change_log + ours for ours in FIELD_NAMES if ours not in self.names}
        taken = [f"{form}." for path in named.values() for form in self.forms(path)]
        return named | {
            ours: path
            for ours, path in usual.items()
            if ours in ("table_id", "gambler_id") or not any(form.startswith(f"{path}.") for form in taken)
        }

    def name(self, ours: str) -> str:
        """What to call a field in a message."""
        theirs = self.names.get(ours) or self.paths().get(ours, ours)
        return theirs if isinstance(theirs, str) else ", ".join(theirs)

    def forms(self, path: str) -> list[str]:
        """A change event is read with or without its schema envelope, whichever way the path is written."""
        if not self.is_change_log:
            return [path]
        return [path, path.removeprefix(_ENVELOPE) if path.startswith(_ENVELOPE) else _ENVELOPE + path]

    def conditions(self) -> list[Condition]:
        """An event that fails one is skipped."""
        conditions = [Condition(path, frozenset(map(spelled, values))) for path, values in self.only.items()]
        if self.is_change_log:
            chosen = not self.only.keys().isdisjoint(self.forms(_OPERATION))
            conditions.append(Condition(_OPERATION, _NOT_INSERTS - {"u"} if chosen else _NOT_INSERTS, False))
        return conditions

    def keys_of(self, path: str) -> list[tuple[str, ...]]:
        """Every chain of keys that a path may mean. The first that an event has wins."""
        return [keys for form in self.forms(path) for keys in _splits(form)]


def _splits(path: str) -> list[tuple[str, ...]]:
    """Longer keys first: one that really holds a dot wins."""
    dots = [index for index, character in enumerate(path) if character == "."]
    return [(path,)] + [(path[:dot], *rest) for dot in reversed(dots) for rest in _splits(path[dot + 1 :])]
