"""Whether this instance is well, and ready."""

import time

from dicewatch.stream.control import Control
from dicewatch.stream.membership import Membership
from dicewatch.stream.metrics import Metrics
from dicewatch.stream.unit import Unit


class Status:
    """None of its texts holds gambler data."""

    def __init__(self, stall_timeout: float = 30) -> None:
        self.metrics = Metrics()
        self.units: dict[int, Unit] = {}
        self.membership: Membership | None = None
        self.control: Control | None = None
        self._stall_timeout = stall_timeout
        self.metrics.healthy.set_function(lambda: not self.problems())

    def problems(self) -> list[str]:
        problems, overdue = [], time.monotonic() - self._stall_timeout
        for unit in self.units.values():
            if unit.gap:
                problems.append(
                    f"{unit.name}: {unit.gap.description}. To go on: dicewatch gaps accept {unit.gap.id}"
                )
            elif unit.progressed < overdue:
                problems.append(
                    f"{unit.name}: no progress {_since(unit.progressed)}: {unit.trouble or 'waiting'}"
                )
        if (group := self.membership) and not group.settled.is_set() and group.unsettled_since < overdue:
            problems.append(
                f"outside the group {_since(group.unsettled_since)}: {group.trouble or 'rebalancing'}"
            )
        if self.control and self.control.heard < overdue:
            problems.append(f"cannot read the control topic from Kafka {_since(self.control.heard)}")
        return problems

    def unready(self) -> list[str]:
        if self.membership is None:
            return ["starting"]
        waiting = [] if self.membership.settled.is_set() else ["joining the group"]
        units = [unit for unit in self.units.values() if not unit.restored]
        return waiting + [
            f"{unit.name}: {unit.gap.description if unit.gap else unit.trouble or 'restoring'}"
            for unit in units
        ]


def _since(moment: float) -> str:
    return f"for {time.monotonic() - moment:.0f} s"
