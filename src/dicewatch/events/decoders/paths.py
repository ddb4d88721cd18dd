"""Decoded objects that hold only the keys which a dialect asks for, and the column at each path."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from dicewatch.events.columns import Ragged
from dicewatch.events.dialect import Dialect, spelled
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.raw import Mask, RawColumn
from dicewatch.events.values import NOWHERE, Values, unpacked

Keys = tuple[str, ...]
KeyTree = dict[str, "KeyTree"]
Found = dict[Keys, Values]
"""Without the chains of keys that no event has."""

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
        self._children: dict[Keys, tuple[list[str], Ragged]] = {}
        self.type = self._struct(key_tree(dialect), ())
        """To decode an event to. It takes any value for any key."""
        self._fields = {field: dialect.keys_of(path) for field, path in dialect.paths().items()}
        self._conditions = [(dialect.keys_of(test.path), test) for test in dialect.conditions()]

    def columns(self, events: Values) -> tuple[dict[str, RawColumn], Mask | None]:
        """Of the events that are rolls; and which those are, unless all are."""
        found, columns = dict(self._within(events, ())), {}
        rolls = self._rolls_among(events, found)
        for field, chains in self._fields.items():
            if field not in _OPTIONAL or any(keys in found for keys in chains):
                data, places = _first_of(chains, found, events)
                values = Values(data, places if rolls is None else places[rolls])
                columns[field] = RawColumn.of_values(values, lists=field == "faces")
        return columns, rolls

    def _rolls_among(self, events: Values, found: Found) -> Mask | None:
        rolls = None
        for chains, (_, values, wanted) in self._conditions:
            distinct = DictionaryEncoder()
            codes = distinct.codes(_first_of(chains, found, events).each())
            among = np.array([spelled(unpacked(value)) in values for value in distinct.column()], bool)
            rolls = (among == wanted)[codes] & (True if rolls is None else rolls)
        return None if rolls is None or rolls.all() else rolls

    def _within(self, parents: Values, parent: Keys) -> Iterator[tuple[Keys, Values]]:
        names, column = self._children[parent]
        for name, values in zip(names, parents.members(column), strict=True):
            if values.places.max(initial=NOWHERE) != NOWHERE:
                yield (keys := (*parent, name)), values
                yield from self._within(values, keys) if keys in self._children else ()

    def _struct(self, tree: KeyTree, parent: Keys) -> Any:
        self._children[parent] = list(tree), Ragged.of_bytes([key.encode() for key in tree])
        fields, names = [], {f"key{number}": key for number, key in enumerate(tree)}
        for attribute, key in names.items():
            inner = self._struct(tree[key], (*parent, key)) if tree[key] else None
            kind = inner | list | str | int | float | bool | None if inner else Any
            fields.append((attribute, kind, msgspec.UNSET))
        return msgspec.defstruct("Object", fields, rename=names, gc=False)


def _first_of(chains: list[Keys], found: Found, events: Values) -> Values:
    first, *others = [found[keys].places for keys in chains if keys in found] or [
        np.full(len(events.places), NOWHERE)
    ]
    for other in others:
        first = np.where(first == NOWHERE, other, first)
    return Values(events.data, first)
