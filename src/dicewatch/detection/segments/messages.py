"""Segment messages, from the decoder's notes."""

import math
from operator import mul

import numpy as np
from msgspec.structs import replace

from dicewatch.detection.ids import MOST_TABLES, digest
from dicewatch.detection.model import Model
from dicewatch.detection.segments.decoding import MOVED, OPENED, Decoder, exact_logs
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.stamps import FACE_MASK
from dicewatch.events.messages import Finding, Segment, format_time


class Segments:
    def __init__(self, model: Model, version: int, opened: dict[int, Segment]) -> None:
        self.model = model
        self.version = version
        self.opened = opened
        """By the gambler's serial: the `open` message, with the tables since added."""
        # A pin may rule out a face that an open segment already holds; its ratio stays finite.
        log_emission = exact_logs(np.maximum(model.emission, 1e-300))
        self._log_ratios: list[list[float]] = (log_emission - log_emission[0]).tolist()

    def read(self, roster: Roster, decoder: Decoder, findings: list[Finding]) -> None:
        """Takes the decoder's notes."""
        serials, count = roster.store.gamblers["serial"], roster.counters["notes"]
        roster.counters["notes"] = 0
        for index, (kind, code, stamp, *opening) in enumerate(decoder.notes[:count].tolist()):
            serial = serials.item(code)
            if kind == OPENED:
                self.opened[serial] = self._open(roster, code, stamp, *opening)
                findings.append(self.opened[serial])
            elif kind == MOVED:
                segment, table = self.opened[serial], roster.stamps.table(stamp)
                if table not in segment.table_ids and len(segment.table_ids) < MOST_TABLES:
                    self.opened[serial] = replace(segment, table_ids=[*segment.table_ids, table])
            else:
                end = roster.stamps.time(stamp)
                findings.append(
                    self._close(self.opened.pop(serial), end, decoder.noted_counts[index].tolist())
                )

    def _open(
        self, roster: Roster, code: int, stamp: int, state: int, roll: int, visit_start: int, fingerprint: int
    ) -> Segment:
        gambler_id, time, face = (
            roster.names.text(code),
            format_time(roster.stamps.time(stamp)),
            stamp & FACE_MASK,
        )
        face_counts = [0] * self.model.n_faces
        face_counts[face] = 1
        return Segment(
            id=digest(16, gambler_id, visit_start, fingerprint, roll).hex(),
            status="open",
            gambler_id=gambler_id,
            table_ids=[roster.stamps.table(stamp)],
            state=self.model.states[state],
            visit_start=format_time(visit_start),
            first_roll=roll,
            last_roll=roll,
            start=time,
            end=time,
            rolls=1,
            face_counts=face_counts,
            log_likelihood_ratio=round(self._log_ratios[state][face], 4),
            model_version=self.version,
        )

    def _close(self, segment: Segment, end: int, face_counts: list[int]) -> Segment:
        rolls = sum(face_counts)
        log_ratios = self._log_ratios[self.model.states.index(segment.state)]
        return replace(
            segment,
            status="closed",
            last_roll=segment.first_roll + rolls - 1,
            end=format_time(end),
            rolls=rolls,
            face_counts=face_counts,
            log_likelihood_ratio=round(math.fsum(map(mul, face_counts, log_ratios, strict=True)), 4),
        )
