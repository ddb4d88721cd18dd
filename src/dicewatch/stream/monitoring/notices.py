"""Things that are wrong, though watching goes on."""

from typing import NamedTuple

SHARED_KINDS = ("all_rejected", "all_skipped", "settings_differ", "clock")
"""One instance may be alone in seeing these, so it tells the others."""
KINDS = (
    "data_lost",
    "topic_settings",
    *SHARED_KINDS,
    "throttled",
    "evidence_not_kept",
    "few_replicas",
    "no_topic_ids",
)


class Notice(NamedTuple):
    kind: str
    text: str
    """Whole sentences, with no gambler data."""
