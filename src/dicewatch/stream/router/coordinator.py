"""The first router's other job: deciding which rules and which model all shards use. No I/O.

Both travel through the shards' logs. So every shard changes at the same point of the stream, a replay
meets the same changes at the same offsets, and models have one fenced author.
"""

import logging

from msgspec.structs import replace

from dicewatch.detection.model import Model
from dicewatch.detection.refit.estimate import Refit
from dicewatch.detection.rules import check_change
from dicewatch.events.messages import ModelVersion, format_time
from dicewatch.stream.agreement import differences, shared_settings
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.stored.control import Live, Pin, Report
from dicewatch.stream.stored.entries import Collect, Configure, Entry
from dicewatch.stream.worker.worker import Context

log = logging.getLogger(__name__)


def model_of(version: ModelVersion) -> Model:
    return Model(
        version.states, version.start, version.transition, version.emission, first_face=version.first_face
    )


def can_pin(version: ModelVersion, configured: Model) -> bool:
    pinned = model_of(version)
    return all(
        getattr(pinned, part) == getattr(configured, part) for part in ("states", "n_faces", "first_face")
    )


class Coordinator:
    def __init__(self, context: Context, live: Live | None, now: int) -> None:
        self._context = context
        self.live = live
        self._announced = False
        self._collected_at = now
        self._shared = shared_settings(context.settings, context.rules)
        if live:
            check_change(live.rules, context.rules)

    def step(self, now: int) -> tuple[list[Entry], list[Outgoing]]:
        """Entries for every shard's log, and other records for the same transaction."""
        before, settings = self.live, self._context.settings
        entries: list[Entry] = []
        live = self._with_counts(self._with_settings(now))
        live = self._with_wanted_model(live, now)
        records = []
        if before and not self._announced:
            for name, old, new in differences(before, self._shared):
                log.warning("setting changed", extra={"setting": name, "old": old, "new": new})
        if before is None or live.model != before.model:
            pinned = live.model.status == "pinned"
            key = f"pin-{live.pin_number}" if pinned else str(live.model.version)
            records.append(Outgoing.of_message(settings, "models", 0, key.encode(), live.model))
            log.info("model changed", extra={"version": live.model.version, "why": live.model.status})
        if records or not self._announced:
            entries.append(Configure(live.rules, model_of(live.model), live.model.version))
        due = settings.refit_interval and now - self._collected_at >= settings.refit_interval * 1000
        if due and not live.collecting:
            live, self._collected_at = replace(live, round=live.round + 1, collecting=True), now
        # A new owner asks again: an answer may have been lost with a topic.
        if live.collecting and (not self._announced or before is None or live.round != before.round):
            entries.append(Collect(live.round))
        if live != before or not self._announced:
            records.append(self._context.control.record("live", live))
        self.live, self._announced = live, True
        return entries, records

    def _with_settings(self, now: int) -> Live:
        rules, live = self._context.rules, self.live
        if live is None:
            model = _numbered(rules.model, 1, "configured", now)
            return Live(rules, model, 1, Refit.begin(rules.model), settings=self._shared)
        if self._announced:
            return live
        if rules.model != live.rules.model:
            version = live.latest_version + 1
            model = _numbered(rules.model, version, "configured", now)
            live = replace(
                live, model=model, latest_version=version, refit=Refit.begin(rules.model), collecting=False
            )
        return replace(live, rules=rules, settings=self._shared)

    def _with_counts(self, live: Live) -> Live:
        if not live.collecting:
            return live
        reports = [
            self._context.control.get(f"counts/{n}", Report) for n in range(self._context.settings.shards)
        ]
        counts = [report.counts for report in reports if report and report.round == live.round]
        if len(counts) < len(reports):
            return live
        self._context.metrics.refits.inc()
        return replace(live, refit=live.refit.updated(counts), collecting=False)

    def _with_wanted_model(self, live: Live, now: int) -> Live:
        refitting = self._context.settings.refit_interval > 0
        status = "refitted" if refitting else "configured"
        pin = self._context.control.get("pin", Pin)
        if pin and (pin.request != live.pin_request if pin.request else pin.number > live.pin_number):
            live = replace(live, pin_number=max(pin.number, live.pin_number + 1), pin_request=pin.request)
            if pin.model and can_pin(pin.model, live.rules.model):
                return replace(live, model=replace(pin.model, status="pinned", created=format_time(now)))
            if live.model.status == "pinned":
                status = "unpinned"
        wanted = live.refit.model if refitting else live.rules.model
        if status != "unpinned" and (live.model.status == "pinned" or wanted == model_of(live.model)):
            return live
        version = live.latest_version + 1
        return replace(live, model=_numbered(wanted, version, status, now), latest_version=version)


def _numbered(model: Model, version: int, status: str, now: int) -> ModelVersion:
    return ModelVersion(
        status=status,  # type: ignore[arg-type]
        version=version,
        created=format_time(now),
        states=model.states,
        start=model.start,
        transition=model.transition,
        emission=model.emission,
        first_face=model.first_face,
    )
