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
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=20
    )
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
    written = lines("for _ in range(1000): same()\ntime.sleep(2)\nsame()", window=0.5)
    assert written[-2]["lines_left_out"]
    assert "lines_left_out" not in written[-1]
    assert sum(line.get("lines_left_out", 1) for line in written) == 1001


def test_a_line_while_the_interpreter_ends_does_not_hang_it():
    written = lines("""
class Late:
    def __del__(self): log.error("late")
late = Late()
late.cycle = late
""")
    assert [line["event"] for line in written] == ["late"]
