"""Alerts on rolls recent enough to page somebody."""

import time
from functools import partial

from tests.support import samples

DAY = 86_400_000
NOW = int(time.time() - 60) * 1000

alert = partial(samples.alert, visit=NOW)
