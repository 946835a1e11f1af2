"""How entries are to be found, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from armrag.core.errors import InputError
from armrag.memory.retrieval import find_retriever
from armrag.memory.retrieval.hops import check_hops
from armrag.models import Model


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """`Memory.search` explains the fields. What is None comes from the collection's settings."""

    retriever: str | None = None
    k: int | None = None
    floor: float | Literal["auto"] | None = "auto"
    where: Mapping[str, object] = field(default_factory=dict)
    rerank: bool | str = False
    hops: int = 1
    condenser: str | Model | None = None
    prior_temperature: float | None = None
    """What scores are divided by, where a decoding sums over the entries."""

    def __post_init__(self) -> None:
        check_hops(self.hops)
        if self.retriever is not None:
            find_retriever(self.retriever)
        if self.k is not None and self.k < 0:
            raise InputError(f"k is {self.k}. Ask for 0 hits or more.")
        if (temperature := self.prior_temperature) is not None and not temperature > 0:
            raise InputError(f"The prior's temperature is {temperature}. Give one above 0.")
