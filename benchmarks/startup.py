"""`armrag --help` against a bare Python start. `ratio` is the allowance over the time taken."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNS = 21


def seconds(*command: str | Path) -> float:
    """The median time of a command."""
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main() -> None:
    """Print one JSON line."""
    bare = seconds(sys.executable, "-c", "")
    ours = seconds(Path(sys.executable).with_name("armrag"), "--help")
    probe = "import sys; from armrag import *; print(*{'torch', 'onnxruntime'} & set(sys.modules))"
    heavy = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    allowed = 5 * bare + 0.1
    times = {"python": bare, "help": ours, "allowed": allowed}
    print(json.dumps({"seconds": times, "heavy_imports": heavy, "ratio": allowed / ours}))


if __name__ == "__main__":
    main()
