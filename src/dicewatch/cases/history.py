"""Every alert in retention, with where its case stands."""

import logging
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

import msgspec
from msgspec import Struct
from msgspec.json import decode

from dicewatch.cases.actions import Action, Case, CaseState, Outcome, cases_of
from dicewatch.cases.database import Database, on_its_thread, origin
from dicewatch.events.messages import Alert, encode
from dicewatch.stream.kafka.batches import Record, Records

log = logging.getLogger(__name__)

State = Literal["untaken", "open", CaseState, Outcome, "live", "ended", "withdrawn"]
Order = Literal["latest raised", "latest ended", "latest arrived", "strongest"]

# The narrow rows stand apart from the bodies, so that a search that no index serves is still quick.
_SCHEMA = """
CREATE TABLE alerts (
    id TEXT PRIMARY KEY, subject TEXT, visit TEXT, revision INT, live INT, withdrawn INT, calls INT,
    evidence REAL,
    raised TEXT, start TEXT, finish TEXT, arrived INT, first_origin INT, revised INT, origin INT,
    state TEXT DEFAULT 'new', untaken INT DEFAULT 1, case_id TEXT, taken_by TEXT, outcome TEXT
) WITHOUT ROWID;
CREATE INDEX by_subject ON alerts (subject);
CREATE INDEX by_raised ON alerts (raised, id);
CREATE INDEX by_finish ON alerts (finish, id);
CREATE INDEX those_live ON alerts (evidence) WHERE live;
CREATE INDEX those_untaken ON alerts (arrived, id, untaken, calls) WHERE untaken AND calls;
CREATE INDEX those_withdrawn ON alerts (raised, id) WHERE withdrawn;
CREATE INDEX by_state ON alerts (state, raised, id);
CREATE TABLE bodies (id TEXT UNIQUE, revision INT, body TEXT);
CREATE TABLE places (table_id TEXT, id TEXT, PRIMARY KEY (table_id, id)) WITHOUT ROWID;
CREATE TABLE actions (origin INTEGER PRIMARY KEY, id TEXT UNIQUE, subject TEXT, time TEXT, body TEXT);
CREATE INDEX actions_by_subject ON actions (subject);
"""
_REVISED = ("revision", "live", "withdrawn", "calls", "evidence", "start", "finish", "revised", "origin")
_ADD_ALERTS = f"""
INSERT INTO alerts (id, subject, visit, raised, arrived, first_origin, {", ".join(_REVISED)}) VALUES {{}}
ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _REVISED)}
WHERE excluded.revision >= revision"""
_ADD_BODIES = """
INSERT INTO bodies VALUES {} ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, body = excluded.body
WHERE excluded.revision >= revision"""
_STATES: dict[State, str] = {
    "untaken": "untaken AND calls",
    "open": "state != 'closed'",
    **{state: f"state = '{state}'" for state in get_args(CaseState)},
    **{outcome: f"state = 'closed' AND outcome = '{outcome}'" for outcome in get_args(Outcome)},
    "live": "live",
    "ended": "NOT live",
    "withdrawn": "withdrawn",
}
_ORDERS: dict[Order, str] = {
    "latest raised": "raised",
    "latest ended": "finish",
    "latest arrived": "arrived",
    "strongest": "evidence",
}


class Filed(Struct, array_like=True):
    """An alert's latest revision, and where it stands."""

    alert: Alert
    arrived: int
    """Kafka's time for its first revision. Unlike `raised_at`, that is by no table's clock."""
    revised: int
    state: CaseState
    untaken: int
    case: str | None
    """None until the subject has had an action."""
    taken_by: str | None
    outcome: Outcome | None


class Live(Struct, array_like=True):
    id: str
    subject: str
    visit_start: str
    evidence: float
    end: str


class Query(NamedTuple):
    """Times are as in messages. An alert is in a period if any of its rolls may be."""

    start: str | None = None
    end: str | None = None
    table: str | None = None
    subject: str | None = None
    states: Sequence[State] = ()
    ids: Sequence[str] | None = None
    after: tuple[str, str] | None = None
    """The time of raising and the id of the last alert on the page before."""

    def condition(self) -> tuple[str, list[object]]:
        clauses = {
            "finish >= ?": self.start,
            "start <= ?": self.end,
            "id IN (SELECT id FROM places WHERE table_id = ?)": self.table,
            "subject = ?": self.subject,
            "id IN (SELECT value FROM json_each(?))": None if self.ids is None else encode(self.ids).decode(),
        }
        given = {clause: [value] for clause, value in clauses.items() if value is not None}
        given |= {_STATES[state]: [] for state in self.states}
        if self.after:
            given["(raised, id) < (?, ?)"] = list(self.after)
        return " AND ".join(given) or "1", [value for values in given.values() for value in values]


class History(Database):
    """A list comes from SQLite as one JSON text, because each further row would take the GIL anew."""

    def __init__(self) -> None:
        super().__init__(_SCHEMA)
        self._acted_on: set[str] = set()

    @on_its_thread
    def take_alerts(self, partition: int, records: Records) -> None:
        alerts = list(readable(records, Alert))
        rows = [_row(alert, record, partition) for record, alert in alerts]
        latest = {
            alert.id: (record, alert) for record, alert in sorted(alerts, key=lambda it: it[1].revision)
        }
        self._insert(_ADD_ALERTS, rows)
        self._insert(
            _ADD_BODIES, [(a.id, a.revision, record.value.decode()) for record, a in latest.values()]
        )
        places = {(table, alert.id) for _, alert in alerts for table in alert.table_ids}
        self._insert("INSERT OR IGNORE INTO places VALUES {}", list(places))
        for subject in self._acted_on.intersection(alert.gambler_id for _, alert in alerts):
            self._refile(subject)

    @on_its_thread
    def take_actions(self, partition: int, records: Records) -> None:
        rows = [
            (
                origin(partition, record.offset),
                action.id,
                action.gambler_id,
                action.time,
                record.value.decode(),
            )
            for record, action in readable(records, Action)
        ]
        self._insert("INSERT OR IGNORE INTO actions VALUES {}", rows)
        for subject in {row[2] for row in rows}:
            self._acted_on.add(subject)
            self._refile(subject)

    @on_its_thread
    def expire_alerts(self, partition: int, first: int) -> None:
        gone = origin(partition, 0), origin(partition, first)
        if self._sql.execute("DELETE FROM alerts WHERE origin >= ? AND origin < ?", gone).rowcount:
            for table in ("bodies", "places"):
                self._sql.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM alerts)")

    @on_its_thread
    def expire_actions(self, partition: int, first: int) -> None:
        gone, those = (
            (origin(partition, 0), origin(partition, first)),
            "actions WHERE origin >= ? AND origin < ?",
        )
        subjects = self._sql.execute(f"SELECT DISTINCT subject FROM {those}", gone).fetchall()
        self._sql.execute(f"DELETE FROM {those}", gone)
        for (subject,) in subjects:
            self._refile(subject)

    @on_its_thread
    def find(self, query: Query, most: int, order: Order = "latest raised") -> list[Filed]:
        condition, parameters = query.condition()
        ranking = f"ORDER BY {_ORDERS[order]} DESC, id DESC"
        standing = "json_array(arrived, revised, state, untaken AND calls, case_id, taken_by, outcome)"
        found = f"""
            SELECT '[' || (SELECT body FROM bodies WHERE id = page.id) || ',' || substr({standing}, 2) AS item
            FROM (SELECT * FROM alerts WHERE {condition} {ranking} LIMIT ?) AS page"""
        return self._listed(Filed, found, *parameters, most)

    async def one(self, alert_id: str) -> Filed | None:
        return next(iter(await self.find(Query(ids=[alert_id]), 1)), None)

    @on_its_thread
    def count(self, query: Query) -> int:
        condition, parameters = query.condition()
        return int(self._value(f"SELECT count(*) FROM alerts WHERE {condition}", *parameters))

    @on_its_thread
    def live(self, most: int) -> list[Live]:
        """Those that have not ended, by their peak."""
        item = "json_array(id, subject, visit, evidence, finish)"
        return self._listed(
            Live, f"SELECT {item} AS item FROM alerts WHERE live ORDER BY evidence DESC LIMIT ?", most
        )

    @on_its_thread
    def subjects_like(self, text: str) -> list[str]:
        """`text` is case-folded."""
        every = self._listed(str, "SELECT json_quote(subject) AS item FROM alerts GROUP BY subject")
        return [subject for subject in every if text in subject.casefold()]

    @on_its_thread
    def case_of(self, alert: Alert) -> Case:
        cases = self._cases(alert.gambler_id)
        return next((case for case in cases if alert.id in case.alerts), Case(alert.id, alert.gambler_id))

    @on_its_thread
    def cases_worked(self, since: str, most: int) -> list[Case]:
        """Those in hand, and those with an action since that time; the latest acted on first."""
        subjects = """
            SELECT subject FROM actions
            WHERE time >= ? OR subject IN (SELECT subject FROM alerts WHERE state = 'acknowledged')
            GROUP BY subject ORDER BY max(origin) DESC LIMIT ?"""
        return [
            case
            for (subject,) in self._sql.execute(subjects, (since, most)).fetchall()
            for case in self._cases(subject)
            if case.alerts
            and case.actions
            and (case.state == "acknowledged" or case.actions[-1].time >= since)
        ]

    @on_its_thread
    def revisions(self, after: int) -> list[tuple[str, int, int]]:
        """Each alert's id, Kafka's time for its latest revision, and whether it is live."""
        changed = (
            "SELECT json_array(id, revised, live) AS item FROM alerts WHERE revised > ? ORDER BY revised"
        )
        return self._listed(tuple[str, int, int], changed, after)

    def _listed[Message](self, kind: type[Message], query: str, *parameters: object) -> list[Message]:
        items = self._value(f"SELECT group_concat(item) FROM ({query})", *parameters)
        return decode(f"[{items or ''}]", type=list[kind])  # type: ignore[valid-type]

    def _cases(self, subject: str) -> list[Case]:
        alerts = "SELECT json_quote(id) AS item FROM alerts WHERE subject = ? ORDER BY first_origin"
        actions = "SELECT body AS item FROM actions WHERE subject = ? ORDER BY origin"
        return cases_of(subject, self._listed(str, alerts, subject), self._listed(Action, actions, subject))

    def _refile(self, subject: str) -> None:
        update = """
            UPDATE alerts SET state = ?, case_id = ?, taken_by = ?, outcome = ?,
                untaken = id IN (SELECT value FROM json_each(?))
            WHERE id IN (SELECT value FROM json_each(?))"""
        for case in self._cases(subject):
            ids = (encode(some).decode() for some in (case.unacknowledged, case.alerts))
            self._sql.execute(update, (case.state, case.id, case.taken_by, case.outcome, *ids))


def _row(alert: Alert, record: Record, partition: int) -> tuple[object, ...]:
    """An alert calls for an operator unless it is withdrawn, or ended under a release that had no cases."""
    stamp, place = record.timestamp, origin(partition, record.offset)
    live, withdrawn = alert.status != "ended", alert.withdrawn is not None
    calls = not withdrawn and (live or b'"subject":' in record.value)
    lasting = alert.id, alert.gambler_id, alert.visit_start, alert.raised_at, stamp, place
    return (
        *lasting,
        alert.revision,
        live,
        withdrawn,
        calls,
        alert.evidence,
        alert.start,
        alert.end,
        stamp,
        place,
    )


def readable[Message](records: Records, kind: type[Message]) -> Iterator[tuple[Record, Message]]:
    """Each record with its JSON decoded. One that is not of that kind is logged and skipped."""
    for record in records:
        try:
            yield record, decode(record.value, type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            log.warning("the console skipped a message", extra={"kind": kind.__name__, "cause": str(error)})
