"""The video to pull for an alert, kept within what a message may hold."""

from itertools import pairwise

from msgspec import Struct

from dicewatch.detection.evidence.clips import HAND_PAUSE_MS, STAY_PAUSE_MS

MOST_SPANS = 64


class Footage(Struct, array_like=True):
    """A span, in Unix milliseconds."""

    table_id: str
    start: int
    end: int
    rolls: int
    deciding: bool = False

    def pause_to(self, other: Footage) -> float:
        return (
            max(other.start - self.end, self.start - other.end)
            if self.table_id == other.table_id
            else float("inf")
        )

    def joined(self, other: Footage) -> Footage:
        start, end = min(self.start, other.start), max(self.end, other.end)
        return Footage(self.table_id, start, end, self.rolls + other.rolls, self.deciding or other.deciding)


def add_footage(spans: list[Footage], new: Footage) -> int:
    """`spans` are in the order of arrival. Returns how many it had to leave out."""
    if spans and spans[-1].pause_to(new) <= HAND_PAUSE_MS:
        spans[-1] = spans[-1].joined(new)
        return 0
    spans.append(new)
    if len(spans) <= MOST_SPANS:
        return 0
    pause, first = min((one.pause_to(other), index) for index, (one, other) in enumerate(pairwise(spans)))
    if pause <= STAY_PAUSE_MS:
        spans[first : first + 2] = [spans[first].joined(spans[first + 1])]
        return 0
    start, end = min(span.start for span in spans), max(span.end for span in spans)
    _, _, least = min(
        (span.start == start or span.end == end, span.rolls, index)
        for index, span in enumerate(spans[1:-1], 1)
        if not span.deciding
    )
    del spans[least]
    return 1
