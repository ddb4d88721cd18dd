"""The API of real daemons."""

import json

from tests.support.daemon import wait_for

GAMBLERS = [f"g-{n}" for n in range(8)]
FACES = [1, 2, 3, 4, 5] + [6] * 25


def ask(daemon, question):
    status, body = daemon.get(f"/api/{question}")
    return status == 200 and json.loads(body)


def shows_the_whole_floor(daemon):
    floor = ask(daemon, "floor")
    dice = {each["alert"]["gambler_id"]: each["dice"]["faces"] for each in floor["live_alerts"]}
    return (
        dice == dict.fromkeys(GAMBLERS, FACES)
        and floor["total_tables"] == 8
        and ask(daemon, "models")["history"]
    )


def test_any_instance_shows_the_whole_floor_also_after_a_restart(deployment):
    deployment.create()
    pair = [deployment.start().ready(), deployment.start().ready()]
    wait_for(lambda: all(daemon.metric("dicewatch_units", stage="shard") == 2 for daemon in pair))
    for daemon in pair:
        daemon.ready()
    deployment.send(
        {"table_id": f"T-{who}", "gambler_id": who, "face": face} for face in FACES for who in GAMBLERS
    )
    for daemon in pair:
        wait_for(lambda daemon=daemon: shows_the_whole_floor(daemon), "the whole floor", patience=60)
        assert 0 < daemon.metric("dicewatch_alerts_total") < len(GAMBLERS)
        assert "g-1" not in daemon.get("/metrics")[1]
    for daemon in pair:
        daemon.stop()

    fresh = deployment.start().ready()
    wait_for(lambda: shows_the_whole_floor(fresh), "the whole floor", patience=60)
    assert ask(fresh, "status")["kafka_connected"]
    assert ask(fresh, "gambler?id=g-3")["visit"]["segments"][0]["first_roll"] == 5
