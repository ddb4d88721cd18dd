"""Installs the wheel, and the git repository, into clean environments, and uses each as a newcomer would."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.daemon import wait_for
from tests.support.kafka import TiedProcess, free_port

REPOSITORY = Path(__file__).resolve().parents[1]


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def page(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=10) as response:
        return response.read().decode()
    return ""


def has_rolled(port):
    return re.search(r"^dicewatch_rolls_total [1-9]", page(f"http://127.0.0.1:{port}/metrics"), re.M)


def check(source, folder):
    """Returns the seconds until the demo, with nothing compiled, has decoded a roll."""
    output(sys.executable, "-m", "venv", folder)
    output(folder / "bin/pip", "install", "--quiet", source)
    dicewatch = folder / "bin/dicewatch"
    assert output(dicewatch, "--version").startswith("dicewatch ")

    port, log = free_port(), folder / "demo.log"
    began = time.monotonic()
    demo = TiedProcess([dicewatch, "demo", "--http-port", str(port)], log, cwd=folder)
    try:
        wait_for(lambda: has_rolled(port) or demo.poll() is not None, "a roll", patience=300)
        seconds = time.monotonic() - began
        assert "compiles" in log.read_text()
        wait_for(lambda: "segment" in log.read_text() or demo.poll() is not None, "a segment", patience=300)
        assert "<title>" in page(f"http://127.0.0.1:{port}/"), log.read_text()
    finally:
        demo.end(patience=10)
    assert demo.returncode == 0, log.read_text()

    (folder / "rolls.txt").write_text("123456" * 5 + "6" * 40)
    messages = output(
        dicewatch, "scan", "rolls.txt", "--json", "--html", "report.html", cwd=folder
    ).splitlines()
    assert {json.loads(message)["type"] for message in messages} == {"segment", "alert"}
    return seconds


def main():
    with tempfile.TemporaryDirectory() as scratch:
        output(
            sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, REPOSITORY
        )
        (wheel,) = Path(scratch).glob("*.whl")
        for name, source in (("wheel", wheel), ("git", f"git+{REPOSITORY.as_uri()}")):
            seconds = check(source, Path(scratch, name))
            print(
                f"From {name}: scan, demo and console work. The first demo rolled after {seconds:.0f} s.",
                flush=True,
            )


if __name__ == "__main__":
    main()
