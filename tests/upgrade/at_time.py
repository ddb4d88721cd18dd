"""`python at_time.py UNIX_SECONDS run`: dicewatch with its wall clock set to that time.

Visits end and evidence expires by the clock, so stored state has to be opened on the day that it was made.
"""

import sys
import time

if __name__ == "__main__":
    real_time = time.time
    shift = float(sys.argv.pop(1)) - real_time()
    time.time = lambda: real_time() + shift
    time.time_ns = lambda: int(time.time() * 1e9)

    from dicewatch.cli.main import main

    sys.exit(main())
