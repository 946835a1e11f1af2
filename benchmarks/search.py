"""Inserting and searching 100,000 real sentences, against Chroma, with LanceDB beside them.

`ratio` is the lower of two against the faster peer: queries a second, and entries stored a second.
Each engine is filled once, and they then take turns at the queries.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

import corpus
import engines
from peers import verdict, version

PEERS, REPEATS = {"chroma": "chromadb", "lancedb": "lancedb"}, 3


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=corpus.REAL)
    parser.add_argument("--plot", type=Path, help="a PNG to write")
    args = parser.parse_args()
    corpus.truth(args.size)
    names = ("armrag", *PEERS)
    with tempfile.TemporaryDirectory(dir=corpus.FOLDER) as folder:
        work = (args.size, Path(folder))
        filled = {name: engines.run(name, "fill", *work)["seconds"] for name in names}
        runs = [{name: engines.run(name, "query", *work) for name in names} for _ in range(REPEATS)]
    found = {
        name: {
            "recall": runs[0][name]["recall"],
            "inserts_a_second": args.size / filled[name],
            "queries_a_second": median(1000 / each[name]["ms"] for each in runs),
        }
        for name in names
    }
    best = max(PEERS, key=lambda name: found[name]["queries_a_second"])
    inserts = filled[best] / filled["armrag"]
    queries = [each[best]["ms"] / each["armrag"]["ms"] for each in runs]
    if args.plot:
        _plot(args.plot, found, args.size)
    peer = f"{PEERS[best]} {version(PEERS[best])}, embedded, with its HNSW index"
    found |= {"inserts_ratio": inserts, "queries_ratios": queries}
    print(json.dumps(found | verdict(peer, [min(inserts, each) for each in queries])))


def _plot(file: Path, found: dict[str, dict[str, float]], size: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 2.4), layout="constrained")
    for axes, work in zip(figure.subplots(1, 2, sharey=True), ("queries", "inserts"), strict=True):
        names = [f"{name}\nrecall {found[name]['recall']:.3f}" for name in found]
        rates = [each[f"{work}_a_second"] for each in found.values()]
        axes.bar_label(axes.barh(names, rates, color=["C0", "C7", "C7"]), fmt="{:,.0f}", padding=3)
        axes.set(xlabel=f"{work} a second", xlim=(0, 1.2 * max(rates)), ylim=(2.6, -0.6))
    figure.suptitle(f"{size:,} entries")
    figure.savefig(file, dpi=130)


if __name__ == "__main__":
    main()
