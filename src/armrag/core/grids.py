"""How a table stands in a passage's text, and how an encoder is shown it."""

import re
from itertools import zip_longest

Grid = list[list[str]]

GRID = re.compile(r"((?:^\| .* \|$\n?)+)", re.MULTILINE)


def rows_in(text: str) -> Grid:
    """The cells of what `GRID` matched."""
    lines = (re.split(r"(?<!\\)\|", line)[1:-1] for line in text.strip().split("\n"))
    return [[cell.strip().replace(r"\|", "|") for cell in line] for line in lines]


def without_bars(text: str) -> str:
    """For searching only. An encoder takes all text with many bars to be alike."""
    return GRID.sub(_in_words, text) if "| " in text else text


def _in_words(grid: re.Match[str]) -> str:
    rows, end = rows_in(grid[0]), "\n" * grid[0].endswith("\n")
    if len(rows) == 2:  # mostly one row of a long table, under its header
        columns = (": ".join(filter(None, column)) for column in zip_longest(*rows))
        return "; ".join(filter(None, columns)) + end
    return "\n".join(", ".join(filter(None, row)) for row in rows) + end
