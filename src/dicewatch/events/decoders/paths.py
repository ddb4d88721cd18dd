"""Decoded objects that hold only the keys which a dialect asks for, and the column at each path."""

from collections.abc import Callable
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from dicewatch.events.dialect import Dialect, spelled
from dicewatch.events.raw import Mask, RawColumn

Keys = tuple[str, ...]
KeyTree = dict[str, "KeyTree"]

_OPTIONAL = ("face", "faces", "ts", "seq", "void")


def key_tree(dialect: Dialect) -> KeyTree:
    """Every key that is read, under its parent."""
    tree: KeyTree = {}
    for path in (*dialect.paths().values(), *(condition.path for condition in dialect.conditions())):
        for keys in dialect.keys_of(path):
            node = tree
            for key in keys:
                node = node.setdefault(key, {})
    return tree


class Selection:
    def __init__(self, dialect: Dialect) -> None:
        self._attributes: dict[Keys, str] = {}
        self.type = self._struct(key_tree(dialect), ())
        """To decode an event to. It takes any value for any key, and has `...` for one that is absent."""
        self._top: list[Keys] = [keys for keys in self._attributes if len(keys) == 1]
        self._fields = {field: dialect.keys_of(path) for field, path in dialect.paths().items()}
        self._conditions = [(dialect.keys_of(test.path), test) for test in dialect.conditions()]

    def rolls_among(self, events: list[Any]) -> Mask | None:
        """None if all are."""
        found, rolls = _Columns(events, self._attributes), None
        for chains, (_, values, wanted) in self._conditions:
            column = found.first_of(chains) or [...] * len(events)
            among = [(value if type(value) is str else spelled(value)) in values for value in column]
            meets = np.frombuffer(bytes(among), bool) == wanted
            rolls = meets if rolls is None else rolls & meets
        return None if rolls is None or rolls.all() else rolls

    def columns(self, events: list[Any]) -> dict[str, RawColumn]:
        found, columns = _Columns(events, self._attributes), {}
        found.rule_out(self._top)
        for field, chains in self._fields.items():
            if (column := found.first_of(chains)) or field not in _OPTIONAL:
                columns[field] = RawColumn.of(column or [...] * len(events), lists=field == "faces")
        return columns

    def _struct(self, tree: KeyTree, parent: Keys) -> Any:
        fields, names = [], {}
        for key, children in tree.items():
            attribute = self._attributes[*parent, key] = f"key{len(self._attributes)}"
            inner = self._struct(children, (*parent, key)) if children else None
            fields.append((attribute, inner | list | str | int | float | bool | None if inner else Any, ...))
            names[attribute] = key
        return msgspec.defstruct("Object", fields, rename=names, gc=False)


class _Columns:
    """The values at each chain of keys, or None where no event has any. Chains share their parents' work."""

    def __init__(self, events: list[Any], attributes: dict[Keys, str]) -> None:
        self._events, self._attributes = events, attributes
        self._found: dict[Keys, list[Any] | None] = {(): events}

    def rule_out(self, top: list[Keys]) -> None:
        """The keys that the first event lacks are usually in none, which one pass shows for all of them."""
        lacking = [
            keys for keys in top if self._events and getattr(self._events[0], self._attributes[keys]) is ...
        ]
        tests = (f"each.{self._attributes[keys]} is not ..." for keys in lacking)
        if lacking and not _comprehension("each", " or ".join(tests))(self._events):
            self._found |= dict.fromkeys(lacking)

    def first_of(self, chains: list[Keys]) -> list[Any] | None:
        column = None
        for other in filter(None, map(self._at, chains)):
            column = [b if a is ... else a for a, b in zip(column, other, strict=True)] if column else other
        return column

    def _at(self, keys: Keys) -> list[Any] | None:
        if keys not in self._found:
            parents, attribute = self._at(keys[:-1]) or [], self._attributes[keys]
            try:
                column = _comprehension(f"each.{attribute}")(parents)
            except AttributeError:  # what is inside a null is null
                column = [getattr(parent, attribute, None if parent is None else ...) for parent in parents]
            is_absent = not column or (column[0] is ... and column.count(...) == len(column))
            self._found[keys] = None if is_absent else column
        return self._found[keys]


def kept(items: list[Any], wanted: Mask) -> list[Any]:
    return list(compress(items, wanted.tobytes()))


@lru_cache(1024)
def _comprehension(value: str, test: str = "True") -> Callable[[list[Any]], list[Any]]:
    """Twice as fast as `attrgetter`. The only names in it are those that `Selection` made up, never a feed's."""
    function: Callable[[list[Any]], list[Any]] = eval(
        f"lambda objects: [{value} for each in objects if {test}]"
    )
    return function
