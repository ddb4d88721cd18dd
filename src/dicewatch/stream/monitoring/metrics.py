"""What the daemon exports to Prometheus. No label is ever an id."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from dicewatch import __version__
from dicewatch.events.reader import REJECTION_CODES
from dicewatch.stream.monitoring.notices import KINDS

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_STAGES = ("router", "shard")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"dicewatch_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"dicewatch_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"dicewatch_{name}", meaning, labels, registry=registry, buckets=_SECONDS)

        self.events = counter("events", "Events read from the rolls topic, good or not")
        self.rolls = counter("rolls", "Rolls that entered a decoder, decided or not")
        self.void_events = counter("void_events", "No-rolls")
        self.skipped = counter("skipped", "Events that are not rolls: other types, deletes and tombstones")
        self.wild_times = counter("wild_times", "Events whose time was far off, and was replaced")
        self.excused_events = counter("excused_events", "Events that their feed keeps from being evidence")
        self.resent_events = counter("resent_events", "Events dropped as resends")
        self.late_rolls = counter("late_rolls", "Rolls that came after a later one of their gambler")
        self.forced_decisions = counter(
            "forced_decisions", "Rolls decided at the lag, before the paths merged"
        )
        self.rejected = counter("rejected", "Events sent to the rejected topic", "reason")
        self.segments = counter("segments", "Segments opened")
        self.alerts = counter("alerts", "Alerts raised")
        self.refits = counter("refits", "Refits, whether or not they moved the model")
        self.restarts = counter("restarts", "Times that a router or shard began again after a fault", "stage")
        self.cpu_seconds = counter("stage_cpu_seconds", "Processor time spent on events", "stage")
        self.throttled_seconds = counter(
            "throttled_seconds", "Waits that brokers asked for, over all connections"
        )

        self.healthy = gauge("healthy", "1 while /healthz passes")
        self.workers = gauge("units", "Routers and shards that this instance owns", "stage")
        self.gaps = gauge("gaps", "Losses of data that wait for `dicewatch gaps accept`")
        self.notices = gauge(
            "notices", "1 while something of this kind is wrong, though watching goes on", "kind"
        )
        self.oldest_waiting = gauge(
            "oldest_waiting_seconds", "How long the oldest waiting event has waited", "stage"
        )
        self.backlog = gauge("backlog_messages", "Offsets that this instance has yet to read", "stage")
        self.active_gamblers = gauge("active_gamblers", "Gamblers in a visit")
        self.tracked_gamblers = gauge("tracked_gamblers", "Gamblers whose evidence is kept")
        self.tracked_tables = gauge("tracked_tables", "Tables whose recent events are kept")
        self.faulty_tables = gauge("faulty_tables", "Tables whose feed is marked faulty")
        self.model_version = gauge("model_version", "The live model's number")
        self.model_pinned = gauge("model_pinned", "1 while a model is pinned")
        self.transition = gauge("transition_probability", "The live model's transitions", "from", "to")
        self.configured_transition = gauge(
            "configured_transition_probability", "The configured model's transitions", "from", "to"
        )
        self.transition_counts = gauge(
            "transition_counts", "Expected counts behind the estimates", "from", "to"
        )
        self.refit_gate = gauge("refit_gate", "Log evidence that anybody on the floor swaps dice")
        self.refit_gate_open = gauge("refit_gate_open", "1 while that evidence lets the model move")
        gauge("build_info", "Always 1", "version").labels(__version__).set(1)

        self.latency = histogram(
            "output_latency_seconds", "From a roll's Kafka timestamp to its output's commit"
        )
        self.batch_seconds = histogram("batch_seconds", "Time to compute one batch", "stage")
        self.commit_seconds = histogram("commit_seconds", "Time to commit one transaction", "stage")
        self.restore_seconds = histogram("restore_seconds", "Time to restore a router or shard", "stage")

        # A series that starts at zero lets rate() see its first step.
        for code in REJECTION_CODES:
            self.rejected.labels(code)
        for kind in KINDS:
            self.notices.labels(kind)
        by_stage = (self.oldest_waiting, self.restarts, self.cpu_seconds, self.workers, self.backlog)
        for metric in (*by_stage, self.batch_seconds, self.commit_seconds, self.restore_seconds):
            for stage in _STAGES:
                metric.labels(stage)
