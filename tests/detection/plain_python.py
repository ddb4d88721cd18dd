"""Runs test code in a process where no kernel is compiled."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
from dicewatch import compiling
compiling.interpret()
import tests.detection.{module} as module
sys.stdout.buffer.write({expression})
assert "numba" not in sys.modules
"""


def in_plain_python(module, expression):
    """The bytes that the expression gives."""
    command = [sys.executable, "-c", SCRIPT.format(module=module, expression=expression)]
    result = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2], check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout
