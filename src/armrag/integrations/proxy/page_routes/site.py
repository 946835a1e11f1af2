"""What the page's routes work on, and the parameters that they share."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Path, Query, Request

from armrag.core.prices import Prices
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.collections import Collections
from armrag.integrations.proxy.metrics import Metrics
from armrag.memory.collection import Memory
from armrag.models import Model
from armrag.tasks import Task

PAGE = 25
FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}
}


@dataclass(frozen=True)
class Site:
    """`model` is the operator's, if one was named, and `using` gives the model for a question."""

    collections: Collections
    metrics: Metrics
    model: str | None
    using: Callable[[str | None], AbstractContextManager[Model]]
    holdout: float
    prices: Prices
    adding: threading.Lock = field(default_factory=threading.Lock)
    """Files are read one at a time."""

    def memory(self, caller: Caller) -> Memory:
        """The caller's collection, as its owner sees it."""
        return self.collections.review(caller).memory

    def task(self, caller: Caller) -> Task | None:
        """What reads that collection's replies."""
        setup = self.collections.setup(caller)
        return setup.tasks.to_word(setup.memory.settings())


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Served = Annotated[Site, Depends(_site)]
Id = Annotated[str, Path(max_length=1000)]
Word = Annotated[str, Query(max_length=4096)]
Seen = Annotated[str | None, Query(max_length=100)]
"""The version that the page showed. The change is refused, with 409, if it is no longer that."""
