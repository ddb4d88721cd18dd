"""Settings that say how the feed writes its events."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from dicewatch.events.dialect import FIELD_NAMES, Dialect
from dicewatch.events.fields import MAX_DICE
from dicewatch.options.declaring import After, Before, Secret, TextList, from_json

_MOST_DOTS = 6  # each may or may not part two keys, and every reading is looked for

Names = dict[str, str | list[str] | None]


def _check_paths(paths: list[str]) -> None:
    if any(not path or re.search(r'["\\\x00-\x1f]', path) for path in paths):
        raise ValueError("a name may not be empty, or hold a quote, a backslash or a control character")
    if any(path.count(".") > _MOST_DOTS for path in paths):
        raise ValueError(f"a path may have at most {_MOST_DOTS} dots")


def _field_names(names: Names) -> Names:
    for ours, theirs in names.items():
        if ours not in FIELD_NAMES:
            raise ValueError(f"{ours!r} is not one of {', '.join(FIELD_NAMES)}")
        if theirs is None and ours != "gambler_id":
            raise ValueError("only gambler_id may be null")
        if isinstance(theirs, list) and not (ours == "faces" and 0 < len(theirs) <= MAX_DICE):
            raise ValueError(f"only faces may be a list, of 1 to {MAX_DICE} paths")
    paths = list(Dialect(names=names).named_paths().values())
    if len({*paths, *FIELD_NAMES - names.keys()}) < len(paths) + len(FIELD_NAMES) - len(names):
        raise ValueError("two fields would have the same name")
    _check_paths(paths)
    return names


def _conditions(only: dict[str, Any]) -> dict[str, list[Any]]:
    listed = {path: values if isinstance(values, list) else [values] for path, values in only.items()}
    if not all(values and not any(isinstance(v, list | dict) for v in values) for values in listed.values()):
        raise ValueError('each path needs a value or a list of values, as in {"header.type": "DiceThrown"}')
    _check_paths(list(listed))
    return listed


def _registry_url(url: str) -> str:
    parts = urlsplit(url)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.query
        or "," in url
        or parts.port == 0
    ):
        raise ValueError("should be one http:// or https:// address")
    if "@" in parts.netloc:
        raise ValueError(
            "give the login in DICEWATCH_SCHEMA_REGISTRY_USERNAME and DICEWATCH_SCHEMA_REGISTRY_PASSWORD"
        )
    return url.rstrip("/")


class RegistryOptions:
    schema_registry_url: Annotated[
        Annotated[str, After(_registry_url)] | None, "reads Avro, Protobuf and JSON Schema by their schemas"
    ] = None
    schema_registry_username: Annotated[str | None, "the registry's login, or API key"] = None
    schema_registry_password: Annotated[Secret | None, "the registry's password, or API secret"] = None
    schema_registry_token: Annotated[Secret | None, "a bearer token, in place of a login"] = None
    schema_registry_cafile: Annotated[Path | None, "the authorities to trust (default: the system's)"] = None
    schema_registry_certfile: Annotated[Path | None, "the client's certificate, for mutual TLS"] = None
    schema_registry_keyfile: Annotated[
        Path | None, "the client's key, if the certificate's file lacks it"
    ] = None
    schema_registry_key_password: Annotated[Secret | None, "the password of the client's key"] = None


class FeedOptions:
    fields: Annotated[
        Names,
        Before(from_json),
        After(_field_names),
        'the feed\'s own field names or dotted paths, as JSON: {"gambler_id": "player.id"}',
    ] = {}
    only: Annotated[
        dict[str, Any],
        Before(from_json),
        After(_conditions),
        'which events are rolls, as JSON: {"header.type": "DiceThrown"}',
    ] = {}
    unrated_ids: Annotated[TextList, "placeholder gambler ids, separated by commas or as a JSON array"] = []
    timezone: Annotated[ZoneInfo, "for times that carry no offset"] = ZoneInfo("UTC")

    def dialect(self, n_faces: int, first_face: int = 1) -> Dialect:
        return Dialect(
            n_faces, self.fields, frozenset(self.unrated_ids), self.timezone, first_face, self.only
        )
