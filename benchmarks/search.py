"""Inserting and searching 100,000 real sentences, against Chroma, with LanceDB beside them.

`ratio` is the lower of two against Chroma: queries a second, and entries stored a second.
"""

import argparse
import json
import tempfile
from pathlib import Path

import corpus
import engines


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=corpus.REAL)
    parser.add_argument("--plot", type=Path, help="a PNG to write")
    args = parser.parse_args()
    corpus.truth(args.size)
    found = {}
    for name in ("armrag", "chroma", "lancedb"):
        with tempfile.TemporaryDirectory(dir=corpus.FOLDER) as folder:
            filled = engines.run(name, "fill", args.size, Path(folder))
            asked = engines.run(name, "query", args.size, Path(folder))
        rates = {"inserts": args.size / filled["seconds"], "queries": 1000 / asked["ms"]}
        found[name] = asked | {f"{work}_a_second": rate for work, rate in rates.items()}
    ratios = {
        work: found["armrag"][f"{work}_a_second"] / found["chroma"][f"{work}_a_second"]
        for work in ("inserts", "queries")
    }
    if args.plot:
        _plot(args.plot, found, args.size)
    print(json.dumps({"size": args.size, **found, "ratios": ratios, "ratio": min(ratios.values())}))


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
