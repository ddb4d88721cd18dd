"""Open visits, as the console shows them."""

import math

import numpy as np

from dicewatch.detection.roster import Roster
from dicewatch.detection.store import RING_AT, VISIT, recent_faces
from dicewatch.detection.visits import LOG_SCALE_STEP
from dicewatch.events.floor import Portrait


def strongest_portraits(roster: Roster, threshold: float, heard_since: int, most: int) -> list[Portrait]:
    store, gamblers = roster.store, roster.gamblers
    codes = roster.by_arrival((gamblers["heard"] >= heard_since) & (gamblers["seat"] != 0))
    seats = gamblers["seat"][codes] - 1
    evidence = np.log(np.maximum(roster.evidence(codes), 1)) + store.seats["scale"][seats] * LOG_SCALE_STEP
    portraits = []
    for index in np.argsort(-evidence, kind="stable")[:most].tolist():
        code, seat = codes.item(index), seats.item(index)
        visit = store.seats[seat]
        portraits.append(
            Portrait(
                gambler_id=roster.names.text(code),
                table_id=roster.places.table(store.stamps[seat, RING_AT:].item(visit["head"] - 1)),
                visit_start=int(visit["start"]),
                last_time=int(gamblers[code]["last_time"]),
                rolls=int(visit["rolls"]),
                face_counts=store.face_counts[seat, VISIT].tolist(),
                recent_faces=recent_faces(store, seat).tobytes(),
                evidence=round(evidence.item(index), 4),
                threshold=round(math.log(threshold), 4),
            )
        )
    return portraits
