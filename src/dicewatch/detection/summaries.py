"""Open visits, as the console shows them."""

import math

import numpy as np

from dicewatch.detection.rules import Rules
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.store import RING_AT, VISIT, recent_faces
from dicewatch.events.activity import VisitSummary


def strongest_summaries(roster: Roster, rules: Rules, heard_since: int, most: int) -> list[VisitSummary]:
    store, gamblers = roster.store, roster.gamblers
    codes = roster.by_arrival((gamblers["heard"] >= heard_since) & (gamblers["slot"] != 0))
    slots = gamblers["slot"][codes] - 1
    evidence = roster.log_evidence(codes)
    summaries = []
    for index in np.argsort(-evidence, kind="stable")[:most].tolist():
        code, slot = codes.item(index), slots.item(index)
        visit = store.slots[slot]
        summaries.append(
            VisitSummary(
                gambler_id=roster.names.text(code),
                table_id=roster.stamps.table(store.stamps[slot, RING_AT:].item(visit["head"] - 1)),
                visit_start=int(visit["start"]),
                last_time=int(gamblers[code]["newest_in_visit"]),
                rolls=int(visit["rolls"]),
                face_counts=store.face_counts[slot, VISIT].tolist(),
                recent_faces=(recent_faces(store, slot) + np.uint8(rules.model.first_face)).tobytes(),
                evidence=round(evidence.item(index), 4),
                threshold=round(math.log(rules.false_alarm_rolls), 4),
            )
        )
    return summaries
