"""Settings that decide what the detector says."""

from pathlib import Path
from typing import Annotated

from annotated_types import Interval


class DetectionOptions:
    model: Annotated[
        Path | None, "d4, d6, d8, d10, d12, d20, 2d6-total, 3d6-total, or a model file in TOML or JSON (d6)"
    ] = None
    lag: Annotated[int, Interval(ge=0, le=4096), "the most rolls that a decision may wait"] = 64
    visit_gap: Annotated[float, Interval(ge=0.001, le=1e9), "seconds of silence that end a visit"] = 7200
    false_alarm_rolls: Annotated[
        float, Interval(ge=10, le=1e18), "fair dice raise at most one alert in this many rolls, on average"
    ] = 1_000_000
    evidence_days: Annotated[
        float, Interval(ge=0, le=36_500), "how long an absent gambler's evidence is kept"
    ] = 30
