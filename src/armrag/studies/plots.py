"""Line charts, saved as PNG."""

from collections.abc import Mapping
from pathlib import Path


def line_chart(
    file: Path, lines: Mapping[str, Mapping[int, float] | float], title: str, across: str, up: str
) -> None:
    """A line for each name. A number in place of points is drawn as a level."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for number, (name, points) in enumerate(lines.items()):
        if not isinstance(points, Mapping):
            axes.axhline(points, label=name, color=f"C{number}", linestyle="--")
        else:
            marker = "osD^v"[number % 5] if len(points) <= 20 else ""
            axes.plot([*points], [*points.values()], label=name, color=f"C{number}", marker=marker)
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file, dpi=130)
