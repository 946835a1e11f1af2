"""Print how reuse and the proxy's stages are doing."""

from typing import Any

from armrag.cli.output import say, say_table

_HEADER = ["stage", "requests", "share", "answered", "right", "calls", "read", "written"]


def reuse_line(reuse: dict[str, Any]) -> str:
    """Its state, its bound and the verdicts on it."""
    state = ", since ".join(filter(None, (reuse["state"], reuse["reason"])))
    if reuse["state"] == "off":
        return f"{state}; see armrag tune --max-error"
    return (
        f"{state}; max error {reuse['max_error']:g}, coverage {reuse['coverage']:.0%} when tuned, "
        f"{reuse['wrong']:,} wrong of {reuse['verdicts']:,} judged since"
    )


def say_traffic(traffic: dict[str, Any]) -> None:
    """A row for each stage, and then the two arms. Nothing, if nothing was served."""
    arms = {"all stages": traffic["memory"], "no memory": traffic["holdout"]}
    if not (rows := {name: row for name, row in (traffic["stages"] | arms).items() if row}):
        return
    table = [[*_HEADER, "cost", "a right answer"], *(_cells(*each) for each in rows.items())]
    has_prices = any(row["cost"] is not None for row in rows.values())
    say()
    say_table([row if has_prices else row[: len(_HEADER)] for row in table])
    if any(row["cost"] is None for row in rows.values()):
        say("For every cost, give --price and --fallback-price.")
    if (cost := traffic["estimated_fallback_cost"]) is not None:
        say(f"At the fallback's price, all stages' requests would cost {_money(cost)}.")
        say("That is an estimate, of one call of the mean length for each request.")


def _cells(name: str, row: dict[str, Any]) -> list[str]:
    return [
        name,
        f"{row['requests']:,}",
        "" if row["share"] is None else f"{row['share']:.0%}",
        f"{row['answered']:.0%}",
        f"{row['accuracy']:.0%} of {row['judged']:,}" if row["judged"] else "not judged",
        *(f"{row[key]:,}" for key in ("calls", "prompt_tokens", "output_tokens")),
        *(_money(row[key]) for key in ("cost", "cost_per_right")),
    ]


def _money(amount: float | None) -> str:
    if amount is None:
        return ""
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.6f}".rstrip("0").rstrip(".")
