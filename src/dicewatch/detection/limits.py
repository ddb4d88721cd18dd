"""The rules, as kernels take them."""

from typing import NamedTuple

from dicewatch.compiling import inlined
from dicewatch.detection.rules import Rules


class Limits(NamedTuple):
    visit_gap_ms: int
    evidence_ms: int
    max_gamblers: int
    threshold: float

    @classmethod
    def of(cls, rules: Rules) -> Limits:
        return cls(rules.visit_gap_ms, rules.evidence_ms, rules.max_gamblers, float(rules.false_alarm_rolls))


@inlined
def ends_visit(newest: int, time: int, gap_ms: int) -> bool:
    """Whether a roll at `time` belongs to a new visit. A late one never does."""
    return time - newest > gap_ms
