"""`python skewed.py FILE run`: a daemon whose clock is ahead by the days that the file holds at each moment."""

import sys
import time
from pathlib import Path

if __name__ == "__main__":
    days, true_time = Path(sys.argv.pop(1)), time.time
    time.time = lambda: true_time() + 86_400 * float(days.read_text() or 0)

    from dicewatch.cli.main import main

    sys.exit(main())
