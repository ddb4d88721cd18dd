"""Installs the wheel, and the git repository, into clean environments, and uses each as a newcomer would."""

import json
import os
import subprocess
import sys
import tempfile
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


def check(version, source, folder):
    output(f"python{version}", "-m", "venv", folder, env=os.environ | {"PYENV_VERSION": version})
    output(folder / "bin/pip", "install", "--quiet", source)
    dicewatch = folder / "bin/dicewatch"
    assert output(dicewatch, "--version").startswith("dicewatch ")

    (folder / "rolls.txt").write_text("123456" * 5 + "6" * 40)
    messages = output(
        dicewatch, "scan", "rolls.txt", "--json", "--html", "report.html", cwd=folder
    ).splitlines()
    assert {json.loads(message)["type"] for message in messages} == {"segment", "alert"}

    port, log = free_port(), folder / "demo.log"
    demo = TiedProcess([dicewatch, "demo", "--http-port", str(port)], log, cwd=folder)
    try:
        wait_for(lambda: "segment" in log.read_text() or demo.poll() is not None, "a segment", patience=300)
        assert "<title>" in page(f"http://127.0.0.1:{port}/"), log.read_text()
    finally:
        demo.end(patience=10)
    assert demo.returncode == 0, log.read_text()


def main():
    with tempfile.TemporaryDirectory() as scratch:
        output(
            sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, REPOSITORY
        )
        (wheel,) = Path(scratch).glob("*.whl")
        for version in ("3.11", "3.13"):
            for name, source in (("wheel", wheel), ("git", f"git+{REPOSITORY.as_uri()}")):
                check(version, source, Path(scratch, f"{name}-{version}"))
                print(f"Python {version}, from {name}: scan, demo and console work", flush=True)


if __name__ == "__main__":
    main()
