"""Whether this instance is well, and ready."""

import time
from collections.abc import Callable

from dicewatch.stream.control import Control
from dicewatch.stream.kafka.membership import Membership
from dicewatch.stream.kafka.pacing import THROTTLES
from dicewatch.stream.monitoring.health import Health
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.stream.monitoring.notices import Notice
from dicewatch.stream.stored.control import Gap


class Status:
    """None of its texts holds gambler data."""

    def __init__(self, stall_timeout: float = 30) -> None:
        self.metrics = Metrics()
        self.workers: dict[int, Health] = {}
        self.membership: Membership | None = None
        self.control: Control | None = None
        self.noticed: dict[str, str] = {}
        self.blocked_outputs: Callable[[], list[str]] = list
        """Set by whatever reads the outputs: no worker does."""
        self._stall_timeout = stall_timeout
        self.metrics.healthy.set_function(lambda: not self.problems())
        self.metrics.gaps.set_function(
            lambda: sum(worker.gap is not None for worker in self.workers.values()) + len(self._gone_past())
        )

    def runs_first_router(self) -> bool:
        return any(worker.name == "router-0" for worker in self.workers.values())

    def waiting_seconds(self) -> float:
        """How long the oldest event that is not yet decoded has waited, here or at a router elsewhere."""
        ages = (max(worker.waiting_seconds(), worker.watermark_overdue()) for worker in self.workers.values())
        return max(ages, default=0)

    def notices(self) -> list[Notice]:
        """What is wrong anywhere in the deployment, though watching goes on."""
        return [Notice(*notice) for notice in self.noticed.items()]

    def _gone_past(self) -> list[Gap]:
        own = {worker.name for worker in self.workers.values()}
        gaps = self.control.gaps() if self.control else []
        return [gap for gap in gaps if gap.went_on and gap.waiting and gap.worker in own]

    def problems(self) -> list[str]:
        problems, overdue = [], time.monotonic() - self._stall_timeout
        for worker in self.workers.values():
            if worker.gap:
                problems.append(
                    f"{worker.name}: {worker.gap.description}. To go on: dicewatch gaps accept {worker.gap.id}"
                )
            elif worker.waits_for:
                problems.append(f"{worker.name}: {worker.waits_for}")
            elif worker.progressed < overdue:
                doing = "waiting" if worker.restored else "restoring"
                cause = worker.trouble or ("throttled by a quota" if THROTTLES.recent() else doing)
                problems.append(f"{worker.name}: no progress {_since(worker.progressed)}: {cause}")
        problems += [
            f"{gap.worker}: {gap.description}. Watching goes on. To end this alarm: dicewatch gaps accept {gap.id}"
            for gap in self._gone_past()
        ]
        if (group := self.membership) and not group.settled.is_set() and group.unsettled_since < overdue:
            problems.append(
                f"outside the group {_since(group.unsettled_since)}: {group.trouble or 'rebalancing'}"
            )
        if self.control and self.control.heard < overdue:
            problems.append(f"cannot read the control topic from Kafka {_since(self.control.heard)}")
        return problems + self.blocked_outputs()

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
