"""What operators do about alerts, and the cases that follow from it. No I/O."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from dicewatch.events.messages import Time

Verb = Literal["acknowledge", "note", "close", "reopen"]
Outcome = Literal["confirmed", "equipment", "unfounded"]
CaseState = Literal["new", "acknowledged", "closed"]


class Action(Struct, tag="action", frozen=True, kw_only=True):
    """A message of the `cases` topic, which has one partition, so that every instance sees one order."""

    id: str
    time: Time
    user: str
    action: Verb
    outcome: Outcome | None = None
    note: str | None = None
    gambler_id: str
    case: str
    alert: str
    also: list[str] = []
    """Further alerts that it covers. Alerts are in another topic, so only this says which came before a close."""


class Case(Struct):
    """Alerts of one subject, handled together."""

    id: str
    """That of its first alert."""
    gambler_id: str
    state: CaseState = "new"
    taken_by: str | None = None
    outcome: Outcome | None = None
    alerts: list[str] = []
    unacknowledged: list[str] = []
    """Those of its alerts that nobody has answered for."""
    actions: list[Action] = []

    def covered_by(self, verb: Verb, latest_seen: str | None) -> list[str]:
        """The alerts that an action would answer for: none that came after the latest that its operator saw."""
        seen = (
            self.alerts[: self.alerts.index(latest_seen) + 1] if latest_seen in self.alerts else self.alerts
        )
        waiting = set(self.unacknowledged)
        return [] if verb == "note" else [alert for alert in seen if alert in waiting]

    def add(self, action: Action) -> None:
        """Any action is recorded in any state, so that of two operators at once neither is refused."""
        self.actions.append(action)
        match action.action, self.state:
            case "close", _:
                self.state, self.outcome = "closed", action.outcome
            case ("reopen", "closed") | ("acknowledge" | "reopen", "new") | ("acknowledge", "acknowledged"):
                self.state, self.outcome, self.taken_by = "acknowledged", None, action.user


def cases_of(gambler_id: str, alerts: Sequence[str], actions: Iterable[Action]) -> list[Case]:
    """One subject's cases, from its alerts and its actions, each in the order of their topic."""
    cases: list[Case] = []
    homes: dict[str, Case] = {}
    answered: set[str] = set()

    def open_case(new_id: str) -> Case:
        if not (still_open := [case for case in cases if case.state != "closed"]):
            cases.append(Case(new_id, gambler_id))
        return (still_open or cases)[-1]

    for action in actions:
        case = homes.get(action.alert) or open_case(action.case)
        for alert in (action.alert, *action.also):
            homes.setdefault(alert, case)
            if action.action != "note":
                answered.add(alert)
        case.add(action)
    for alert in alerts:
        case = homes.get(alert) or open_case(alert)
        case.alerts.append(alert)
        if alert not in answered and case.state != "closed":
            case.unacknowledged.append(alert)
    return cases
