"""Everything besides the rolls and the time that decides what the detector says."""

from msgspec import Struct

from dicewatch.detection.model import DEFAULT_MODEL, Model


class Rules(Struct, frozen=True):
    model: Model = DEFAULT_MODEL
    """As configured. Alerts and the refit's prior use this one, never a refitted one."""
    lag: int = 64
    visit_gap_ms: int = 600_000
    false_alarm_rolls: float = 1e6
    evidence_ms: int = 30 * 86_400_000
    max_gamblers: int = 2**31
    """For one detector."""
