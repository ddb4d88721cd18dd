from tests.support.daemon import DICEWATCH, environment, wait_for
from tests.support.kafka import TiedProcess


def test_the_demo_prints_segments_and_alerts_without_java(tmp_path):
    log = tmp_path / "demo.log"
    env = environment({"http_port": 0}) | {"PATH": ""}
    demo = TiedProcess([*DICEWATCH, "demo"], log, env=env, cwd=tmp_path)
    try:
        wait_for(lambda: {"closed", "ALERT"} <= set(log.read_text().split()) or demo.poll() is not None)
    finally:
        demo.end(patience=10)
    assert demo.returncode == 0, log.read_text()
    assert "segment closed" in log.read_text()
    assert "Traceback" not in log.read_text()
