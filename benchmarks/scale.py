"""Time and memory from 10,000 entries to a million, against a bare FAISS HNSW index.

Bare FAISS searches at the least breadth that reaches our recall. `ratio` is the allowance (twice
its time, plus 0.5 ms) over our time, at the largest size. Past 100,000, vectors are synthetic.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import corpus
import engines

FIRST_HIT = "import sys, numpy, armrag; armrag.Memory(sys.argv[1]).nearest(numpy.ones(384))[0]"


def first_hit(folder: Path, *command: str | Path) -> float:
    """Seconds for a new process, with none of the memory in the system's cache."""
    os.sync()
    for file in folder.rglob("*"):
        handle = os.open(file, os.O_RDONLY)
        os.posix_fadvise(handle, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(handle)
    began = time.perf_counter()
    subprocess.run([sys.executable, *command, folder / "armrag.db"], check=True, stdout=sys.stderr)
    return time.perf_counter() - began


def measured(size: int, folder: Path) -> dict[str, Any]:
    """Everything at one size."""
    corpus.truth(size)
    filled, ours = (engines.run("armrag", job, size, folder) for job in ("fill", "query"))
    ours |= {"fill_seconds": filled["seconds"], "fill_peak_mb": filled["peak_mb"]}
    ours["disk_mb"] = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
    ours["index_mb"] = sum(file.stat().st_size for file in folder.rglob("*.hnsw")) / 1e6
    ours["first_hit_seconds"] = first_hit(folder, "-c", FIRST_HIT)
    search = ("-m", "armrag", "search", "Who built the Eiffel Tower?", "--memory")
    ours["first_hit_from_text_seconds"] = first_hit(folder, *search)
    ours["retrievers_ms"] = engines.run("armrag", "retrievers", size, folder)
    built = engines.run("faiss", "fill", size, folder)
    bare = engines.run("faiss", "query", size, folder, min(0.99, ours["recall"]))
    return {"armrag": ours, "faiss": bare | {"fill_seconds": built["seconds"]}}


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--plot", type=Path, help="a PNG to write")
    args, found = parser.parse_args(), {}
    for size in sorted(args.sizes):
        with tempfile.TemporaryDirectory(dir=corpus.prepared()) as folder:
            found[size] = measured(size, Path(folder))
    if args.plot:
        _plot(args.plot, found)
    ours, bare = found[max(found)].values()
    build_over_start = bare["fill_seconds"] / ours["first_hit_seconds"]
    ratio = (2 * bare["ms"] + 0.5) / ours["ms"]
    print(json.dumps({"sizes": found, "build_over_first_hit": build_over_start, "ratio": ratio}))


def _plot(file: Path, found: dict[int, Any]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    panels = {"ms": "ms a search", "peak_mb": "MB resident", "fill_seconds": "seconds to fill"}
    for axes, (key, label) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for name, shown, marker in (("armrag", "armrag", "o"), ("faiss", "bare FAISS", "s")):
            points = [each[name][key] for each in found.values()]
            axes.semilogx([*found], points, label=shown, marker=marker)
        axes.set(xlabel="entries", title=label, ylim=0)
        axes.grid(alpha=0.3)
    figure.axes[1].legend()
    figure.savefig(file, dpi=130)


if __name__ == "__main__":
    main()
