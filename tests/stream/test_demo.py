import re

from tests.support.daemon import DICEWATCH, environment, wait_for
from tests.support.kafka import TiedProcess

SIGHTS = (r"segment closed", r"ALERT +raised +table:T1 ", r"ALERT +raised +g-1 ")


def test_the_demo_prints_segments_a_tables_alert_and_the_pairs_without_java(tmp_path):
    log = tmp_path / "demo.log"
    env = environment({"http_port": 0}) | {"PATH": ""}
    demo = TiedProcess([*DICEWATCH, "demo"], log, env=env, cwd=tmp_path)
    try:
        wait_for(
            lambda: all(re.search(sight, log.read_text()) for sight in SIGHTS) or demo.poll() is not None
        )
    finally:
        demo.end(patience=10)
    assert demo.returncode == 0, log.read_text()
    assert "Traceback" not in log.read_text()
