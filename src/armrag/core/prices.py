"""What model calls cost, at the prices that a user states."""

from dataclasses import dataclass
from math import inf

from armrag.core.errors import InputError
from armrag.core.records import Stage, Usage

Price = tuple[float, float]
"""Money for a million tokens read, and for a million written."""


@dataclass(frozen=True)
class Prices:
    """Those of the model and of the fallback, in any one currency. None is not stated."""

    model: Price | None = None
    fallback: Price | None = None

    def __post_init__(self) -> None:
        for price in (self.model, self.fallback):
            if price is not None and not is_price(price):
                raise InputError(
                    f"{price!r} is no price. Give two numbers of 0 or more: the money for a "
                    "million tokens read, and for a million written."
                )

    def cost(self, stage: Stage, usage: Usage) -> float | None:
        """Of one stage's calls. It is 0 if there were none, and None if they have no price."""
        if usage == Usage():
            return 0.0
        if not (price := self.fallback if stage == "fallback" else self.model):
            return None
        return (price[0] * usage.prompt_tokens + price[1] * usage.output_tokens) / 1e6


def is_price(value: object) -> bool:
    """Whether it is two finite numbers, neither below 0."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    return all(isinstance(each, int | float) and 0 <= each < inf for each in value)
