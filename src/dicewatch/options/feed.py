"""Settings that say how the feed writes its events."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from dicewatch.events.fields import FIELD_NAMES, Dialect
from dicewatch.options.declaring import After, Before, TextList, from_json


def _field_names(names: dict[str, str]) -> dict[str, str]:
    if unknown := sorted(set(names) - set(FIELD_NAMES)):
        raise ValueError(f"{unknown[0]!r} is not one of {', '.join(FIELD_NAMES)}")
    if len({names.get(name, name) for name in FIELD_NAMES}) < len(FIELD_NAMES):
        raise ValueError("two fields would have the same name")
    if any(re.search(r'["\\\x00-\x1f]', name) for name in names.values()):
        raise ValueError("a name may not hold a quote, a backslash or a control character")
    return names


class FeedOptions:
    fields: Annotated[
        dict[str, str],
        Before(from_json),
        After(_field_names),
        'the feed\'s own field names, as JSON: {"gambler_id": "playerId"}',
    ] = {}
    unrated_ids: Annotated[TextList, "placeholder gambler ids, separated by commas or as a JSON array"] = []
    timezone: Annotated[ZoneInfo, "for times that carry no offset"] = ZoneInfo("UTC")

    def dialect(self, n_faces: int, first_face: int = 1) -> Dialect:
        return Dialect(n_faces, self.fields, frozenset(self.unrated_ids), self.timezone, first_face)
