import json
import subprocess
import sys

PROGRAM = """
import logging, time
from dicewatch import logs
logs.WINDOW_SECONDS = {window}
logs.start_logging("info", "json")
log = logging.getLogger("test")
def same(): log.info("same", extra=dict(cause="refused"))
{body}
"""


def lines(body, window=1000):
    program = PROGRAM.format(body=body, window=window)
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    return [json.loads(line) for line in result.stderr.splitlines()]


def test_a_flood_is_bounded_and_counted_and_hides_no_other_line():
    written = lines("""
for n in range(1000):
    same()
    log.error("no socket %d", n)
    log.info("delivered", extra=dict(alert=n))
log.error("something else")
""")
    events = [line["event"] for line in written]
    assert (events.count("same"), events.count("delivered"), events.count("something else")) == (11, 1000, 1)
    assert sum(event.startswith("no socket") for event in events) == 101
    assert [(line["event"], line["lines_left_out"]) for line in written[-2:]] == [
        ("same", 990),
        ("no socket 999", 900),
    ]


def test_the_count_comes_without_another_line_and_then_lines_pass_again():
    written = lines("for _ in range(15): same()\nlogging.root.handlers[0]._window.join()\nsame()", window=1)
    assert [line.get("lines_left_out") for line in written] == [None] * 10 + [5, None]
