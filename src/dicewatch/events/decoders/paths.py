"""Decoded objects that hold only the keys which a dialect asks for, and the column at each path."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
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
        self._fields = {field: dialect.keys_of(path) for field, path in dialect.paths().items()}
        self._conditions = [(dialect.keys_of(test.path), test) for test in dialect.conditions()]

    def rolls_among(self, events: list[Any]) -> Mask | None:
        """None if all are."""
        found: dict[Keys, list[Any]] = {(): events}
        rolls = None
        for chains, (_, values, wanted) in self._conditions:
            column = self._first_of(chains, found)
            among = [(value if type(value) is str else spelled(value)) in values for value in column]
            meets = np.frombuffer(bytes(among), bool) == wanted
            rolls = meets if rolls is None else rolls & meets
        return None if rolls is None or rolls.all() else rolls

    def columns(self, events: list[Any]) -> dict[str, RawColumn]:
        found: dict[Keys, list[Any]] = {(): events}
        columns = ((field, self._first_of(chains, found)) for field, chains in self._fields.items())
        return {
            field: RawColumn.of(column, lists=field == "faces")
            for field, column in columns
            if field not in _OPTIONAL or not _all_absent(column)
        }

    def _struct(self, tree: KeyTree, parent: Keys) -> Any:
        fields, names = [], {}
        for key, children in tree.items():
            attribute = self._attributes[*parent, key] = f"key{len(self._attributes)}"
            inner = self._struct(children, (*parent, key)) if children else None
            fields.append((attribute, inner | list | str | int | float | bool | None if inner else Any, ...))
            names[attribute] = key
        return msgspec.defstruct("Object", fields, rename=names, gc=False)

    def _first_of(self, chains: list[Keys], found: dict[Keys, list[Any]]) -> list[Any]:
        if len(chains) == 1:
            return self._at(chains[0], found)
        column, *others = list(_not_all_absent(self._at(keys, found) for keys in chains)) or [
            [...] * len(found[()])
        ]
        for other in others:
            column = [second if first is ... else first for first, second in zip(column, other, strict=True)]
        return column

    def _at(self, keys: Keys, found: dict[Keys, list[Any]]) -> list[Any]:
        """`found` remembers each column, so that paths share their parents."""
        if keys not in found:
            parents, attribute = self._at(keys[:-1], found), self._attributes[keys]
            try:
                found[keys] = _getter(attribute)(parents)
            except AttributeError:
                found[keys] = parents if _all_absent(parents) else _inside(parents, attribute)
        return found[keys]


def kept(items: list[Any], wanted: Mask) -> list[Any]:
    return list(compress(items, wanted.tobytes()))


def _inside(parents: list[Any], attribute: str) -> list[Any]:
    """What is inside a null is null: `"player": null` has no `player.id`, and says so."""
    return [getattr(parent, attribute, None if parent is None else ...) for parent in parents]


def _all_absent(column: list[Any]) -> bool:
    return not column or (column[0] is ... and column.count(...) == len(column))


def _not_all_absent(columns: Iterable[list[Any]]) -> Iterator[list[Any]]:
    return (column for column in columns if not _all_absent(column))


@cache
def _getter(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """Twice as fast as `attrgetter`. The name is one that `Selection` made up, never a feed's or a user's."""
    getter: Callable[[list[Any]], list[Any]] = eval(f"lambda objects: [each.{attribute} for each in objects]")
    return getter
