"""Open visits, as the console shows them."""

import math

import numpy as np

from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.store import RING_AT, VISIT, recent_faces
from dicewatch.detection.visits import LOG_SCALE_STEP
from dicewatch.events.activity import VisitSummary


def strongest_summaries(roster: Roster, threshold: float, heard_since: int, most: int) -> list[VisitSummary]:
    store, gamblers = roster.store, roster.gamblers
    codes = roster.by_arrival((gamblers["heard"] >= heard_since) & (gamblers["slot"] != 0))
    slots = gamblers["slot"][codes] - 1
    evidence = np.log(np.maximum(roster.evidence(codes), 1)) + store.slots["scale"][slots] * LOG_SCALE_STEP
    summaries = []
    for index in np.argsort(-evidence, kind="stable")[:most].tolist():
        code, slot = codes.item(index), slots.item(index)
        visit = store.slots[slot]
        summaries.append(
            VisitSummary(
                gambler_id=roster.names.text(code),
                table_id=roster.places.table(store.stamps[slot, RING_AT:].item(visit["head"] - 1)),
                visit_start=int(visit["start"]),
                last_time=int(gamblers[code]["last_time"]),
                rolls=int(visit["rolls"]),
                face_counts=store.face_counts[slot, VISIT].tolist(),
                recent_faces=recent_faces(store, slot).tobytes(),
                evidence=round(evidence.item(index), 4),
                threshold=round(math.log(threshold), 4),
            )
        )
    return summaries
