import json
from contextlib import ExitStack

from tests.connect.forms import floor
from tests.support.daemon import Deployment, wait_for
from tests.support.waves import assert_outputs_become

_LONG_AFTER = 1_861_920_000_000  # ends every visit without waiting for the clock


def test_one_floor_in_every_form_gives_the_same_findings_and_waits_for_its_registry(
    kafka, registry, serializers, tmp_path
):
    events = floor(700)
    closing = [event | {"ts": _LONG_AFTER, "seq": 1000 + event["seq"]} for event in floor(7)]
    forms = serializers.forms()
    # Forms with the same settings share a daemon.
    (json_schema, _), (plain, _) = forms.pop("json schema"), forms["plain"]
    forms["plain"] = (lambda event: (plain if event["seq"] % 2 else json_schema)(event), {})
    with ExitStack() as stack:
        deployments = {}
        for name, (rewrite, settings) in forms.items():
            deployment = Deployment(
                kafka.bootstrap, tmp_path, shards=1, schema_registry_url=registry.url, **settings
            )
            deployments[name] = stack.enter_context(deployment)
            deployment.create(partitions=1)
            deployment.send(
                (event["table_id"], value if isinstance(value, bytes | None) else json.dumps(value))
                for event in events + closing
                for value in rewrite(event)
            )
        findings = deployments["plain"].scan(events)

        registry.answer = (503, b"away")
        waiting = deployments["avro"].start()
        wait_for(lambda: "events wait for the Schema Registry" in waiting.get("/healthz")[1], "a complaint")
        assert waiting.get("/healthz")[0] == 503
        registry.answer = None
        for name, deployment in deployments.items():
            daemon = waiting if name == "avro" else deployment.start()
            assert_outputs_become(deployment, findings)
            assert (deployment.records("rejected"), daemon.get("/healthz")[0]) == ([], 200)
            assert daemon.metric("dicewatch_skipped_total") == deployment.bounds("rolls", 0)[1] - 707
            daemon.kill()
