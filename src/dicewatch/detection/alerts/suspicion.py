"""A bias, in words."""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.detection.evidence.subject import Bias
from dicewatch.detection.evidence.throw_members import Outcomes, crooked_pairs
from dicewatch.detection.model import Model
from dicewatch.events.messages import Alert, Suspected
from dicewatch.markov.arrays import Floats
from dicewatch.wording import listed

_MISSING_BELOW = 0.2  # of a fair share
_CLEARLY_OFF = 2.7  # standard deviations
_PHRASES = {
    "weighted": "dice weighted towards {}",
    "flats": "flat dice that favour {}",
    "missing": "mis-spotted dice that lack {}",
    "scarce": "dice that show too few of {}",
    "uneven": "uneven dice that favour {}",
}


class Suspicion(NamedTuple):
    suspected: Suspected
    pattern: str = ""
    """For a bias in whole throws, which the counts of the faces cannot show: what is suspected."""


class Describer:
    def __init__(self, model: Model) -> None:
        self._fair, self._first_face = np.array(model.emission[0]), model.first_face
        self._outcomes: list[Outcomes] = []

    def suspicion(self, bias: Bias, last_outcome: int, seen: list[int]) -> Suspicion:
        if bias.whole_throws:
            return self._of_throws(bias, last_outcome)
        # A swapped die's faces are diluted in the counts; a kept one's are best read from them.
        scores = _scores(seen, (sum(seen) * self._fair).tolist())
        if bias.swapped or max(map(abs, scores)) < _CLEARLY_OFF + 1:
            return Suspicion(self._of_faces(bias.ratios, (bias.ratios - 1).tolist(), 0))
        return Suspicion(self._of_faces(seen / (sum(seen) * self._fair), scores, _CLEARLY_OFF))

    def _of_faces(self, ratios: Floats, scores: list[float], least: float) -> Suspected:
        """`scores` say how far each face is off, and those under `least` are noise."""
        by_face = dict(enumerate(scores, self._first_face))
        heavy = [face for face, score in by_face.items() if score >= max(max(scores) / 2, least)]
        scarce = [face for face, score in by_face.items() if score <= min(min(scores) / 2, -least)]
        missing = [face for face in scarce if ratios[face - self._first_face] < _MISSING_BELOW]
        if missing and -min(scores) > max(scores) / 2 and (len(heavy) > 1 or 2 * len(missing) < len(scores)):
            return Suspected("missing", missing)
        if not heavy or -min(scores) > 1.4 * max(scores):
            return Suspected("scarce", scarce)
        if len(heavy) == 2 and sum(heavy) == len(scores) - 1 + 2 * self._first_face:
            return Suspected("flats", heavy)
        return Suspected("weighted" if len(heavy) == 1 else "uneven", heavy)

    def _of_throws(self, bias: Bias, last_outcome: int) -> Suspicion:
        if not self._outcomes:
            self._outcomes = [Outcomes.of(self._fair, n_dice) for n_dice in (2, 3)]
            self._pairs = [dice for dice, _ in crooked_pairs(len(self._fair))]
        two, three = self._outcomes
        outcomes = two if last_outcome < len(two.fair) else three
        ratios = bias.ratios[: len(two.fair)] if outcomes is two else bias.ratios[len(two.fair) :]
        chances, n_dice = ratios * outcomes.fair, outcomes.faces.shape[1]
        by_total = np.bincount(outcomes.totals, chances) / np.bincount(outcomes.totals, outcomes.fair)
        totals = dict(enumerate(by_total.tolist(), n_dice * self._first_face))
        if bias.member < len(self._pairs):
            return self._of_pair(
                self._pairs[bias.member], [total for total, ratio in totals.items() if ratio == 0]
            )
        if chances.max() > 0.9:
            faces = (outcomes.faces[chances.argmax()] + self._first_face).tolist()
            return Suspicion(Suspected("stuck", faces), f"a reading stuck on {listed(faces)}")

        by_face = np.bincount(outcomes.faces.ravel(), np.repeat(chances, n_dice)) / n_dice
        doubles, fair_doubles = ((odds * outcomes.doubles).sum() for odds in (chances, outcomes.fair))
        # Each way to see the bias, by its chi-square.
        in_faces = n_dice * ((by_face - self._fair) ** 2 / self._fair).sum()
        in_doubles = (doubles - fair_doubles) ** 2 / max(fair_doubles * (1 - fair_doubles), 1e-9)
        in_totals = ((by_total - 1) ** 2 * np.bincount(outcomes.totals, outcomes.fair)).sum()
        if in_faces > max(in_doubles, in_totals):
            return Suspicion(self._of_faces(by_face / self._fair, (by_face / self._fair - 1).tolist(), 0))
        if in_doubles > in_totals:
            return Suspicion(
                Suspected("doubles", []),
                f"a way of throwing too {'many' if doubles > fair_doubles else 'few'} doubles",
            )
        furthest = max(abs(ratio - 1) for ratio in totals.values())
        sides = {
            "too often": [total for total, ratio in totals.items() if ratio - 1 > furthest / 2],
            "too seldom": [total for total, ratio in totals.items() if 1 - ratio > min(furthest, 1) / 2],
        }
        words = ", and ".join(f"{listed(some)} {side}" for side, some in sides.items() if some)
        return Suspicion(Suspected("totals", []), f"a way of throwing totals of {words}")

    def _of_pair(self, pair: list[list[int]], impossible: list[int]) -> Suspicion:
        one, other = dice = [[face + self._first_face for face in faces] for faces in pair]
        every = range(self._first_face, self._first_face + len(self._fair))
        lacking = [face for face in every if face not in one + other]
        if one == other:
            return Suspicion(Suspected("missing", lacking, dice))
        second = "is fair" if len(other) == len(every) else f"only {listed(other)}"
        gaps = [
            f"no {name} of {listed(some).replace(' and ', ' or ')}"
            for name, some in (("face", lacking), ("total", impossible))
            if some
        ]
        pattern = f"a pair in which one die shows only {listed(one)} and the other {second}"
        return Suspicion(
            Suspected("pair", lacking, dice), pattern + (f" (so {', and '.join(gaps)})" if gaps else "")
        )

    def summary(self, alert: Alert, pattern: str, bound: float) -> str:
        seen, named = alert.face_counts, alert.suspected.faces
        if pattern:
            finding, named = f"{pattern} is suspected, on the evidence of {sum(seen):,} rolls", []
        else:
            kind, (shown, due) = alert.suspected.kind, self._tally(alert, named)
            when = " in some of the throws" if kind == "missing" and shown > _MISSING_BELOW * due else ""
            finding = (
                f"{_PHRASES[kind].format(_faces(named))} are suspected{when}: {shown:,} of {sum(seen):,} rolls"
                f" showed {'those faces' if len(named) > 1 else 'it'}, against {due:,.1f} expected"
            )
        for side, faces in self._also_off(alert, named).items():
            if faces:
                shown, due = self._tally(alert, faces)
                finding += f"; {_faces(faces)} came {side}: {shown:,} against {due:,.1f}"
        doubt = (
            "Fair dice are" if alert.subject == "gambler" else "The dice at this table, or their reader, are"
        )
        carried = (
            "; some of the evidence is from earlier visits"
            if alert.carried_evidence > math.log(bound) / 2
            else ""
        )
        return (
            f"{doubt} in doubt, and {finding}{carried}; "
            f"on average, fair dice raise at most one such alert in {bound:,.0f} rolls."
        )

    def _also_off(self, alert: Alert, named: list[int]) -> dict[str, list[int]]:
        """The other faces that are off by more than the named ones make them."""
        seen, expected, (shown, due) = alert.face_counts, alert.expected_counts, self._tally(alert, named)
        left = (sum(seen) - shown) / max(sum(seen) - due, 1e-9)
        scores = zip(
            _scores(seen, expected), _scores(seen, [count * left for count in expected]), strict=True
        )
        others = {
            face: min(both, key=abs)
            for face, both in enumerate(scores, self._first_face)
            if face not in named
        }
        # A face that is never read is most likely read as another.
        misread = alert.suspected.kind == "missing" and len(named) == 1
        often = min(max(max(others.values(), default=0), 1), _CLEARLY_OFF) if misread else _CLEARLY_OFF
        return {
            "too often": [face for face, score in others.items() if score >= often],
            "too seldom": [face for face, score in others.items() if score <= -_CLEARLY_OFF],
        }

    def _tally(self, alert: Alert, faces: list[int]) -> tuple[int, float]:
        indexes = [face - self._first_face for face in faces]
        return sum(alert.face_counts[i] for i in indexes), sum(alert.expected_counts[i] for i in indexes)


def _scores(seen: list[int], expected: list[float]) -> list[float]:
    """How many standard deviations each count is off, by its deviance."""
    return [
        math.copysign(
            math.sqrt(2 * max(count * math.log(max(count, 1) / max(due, 1e-9)) - count + due, 0)), count - due
        )
        for count, due in zip(seen, expected, strict=True)
    ]


def _faces(faces: list[int]) -> str:
    return f"face{'s' * (len(faces) > 1)} {listed(faces)}"
