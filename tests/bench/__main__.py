"""Every benchmark in turn, each in a process of its own. Arguments go to each: `--quick`, for one."""

import subprocess
import sys

for name in ("arrays", "alerts", "floor", "files", "stream", "console"):
    print(f"\n## python -m tests.bench.{name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.bench.{name}", *sys.argv[1:]], check=True)
