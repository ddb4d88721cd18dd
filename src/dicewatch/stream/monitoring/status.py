"""Whether this instance is well, and ready."""

import time

from dicewatch.stream.control import Control
from dicewatch.stream.kafka.membership import Membership
from dicewatch.stream.monitoring.health import Health
from dicewatch.stream.monitoring.metrics import Metrics


class Status:
    """None of its texts holds gambler data."""

    def __init__(self, stall_timeout: float = 30) -> None:
        self.metrics = Metrics()
        self.workers: dict[int, Health] = {}
        self.membership: Membership | None = None
        self.control: Control | None = None
        self._stall_timeout = stall_timeout
        self.metrics.healthy.set_function(lambda: not self.problems())

    def problems(self) -> list[str]:
        problems, overdue = [], time.monotonic() - self._stall_timeout
        for worker in self.workers.values():
            if worker.gap:
                problems.append(
                    f"{worker.name}: {worker.gap.description}. To go on: dicewatch gaps accept {worker.gap.id}"
                )
            elif worker.progressed < overdue:
                problems.append(
                    f"{worker.name}: no progress {_since(worker.progressed)}: {worker.trouble or 'waiting'}"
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
        workers = [worker for worker in self.workers.values() if not worker.restored]
        return waiting + [
            f"{worker.name}: {worker.gap.description if worker.gap else worker.trouble or 'restoring'}"
            for worker in workers
        ]


def _since(moment: float) -> str:
    return f"for {time.monotonic() - moment:.0f} s"
