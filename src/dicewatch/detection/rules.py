"""Everything besides the rolls and the time that decides what the detector says."""

from msgspec import Struct

from dicewatch.detection.model import DEFAULT_MODEL, Model
from dicewatch.errors import DicewatchError
from dicewatch.options.detection import DetectionOptions

DAY_MS = 86_400_000


class Rules(Struct, frozen=True):
    model: Model = DEFAULT_MODEL
    """As configured. Alerts and the refit's prior use this one, never a refitted one."""
    lag: int = DetectionOptions.lag
    visit_gap_ms: int = round(DetectionOptions.visit_gap * 1000)
    false_alarm_rolls: float = float(DetectionOptions.false_alarm_rolls)
    evidence_ms: int = round(DetectionOptions.evidence_days * DAY_MS)
    max_gamblers: int = 2**31
    """For one detector."""


def check_change(old: Rules, new: Rules) -> None:
    """Raises DicewatchError if state kept under `old` cannot go on under `new`."""
    if new.model.n_faces != old.model.n_faces:
        raise DicewatchError(
            f"DICEWATCH_MODEL: its dice have {new.model.n_faces} faces, but the stored evidence is for "
            f"{old.model.n_faces}; use another DICEWATCH_APP_ID for other dice"
        )
