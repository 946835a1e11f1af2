"""The collections that the server has open."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armrag.api import Solver
from armrag.core.errors import InputError, NotFoundError
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.health import Health
from armrag.learning.review import Review
from armrag.memory.collection import Memory
from armrag.models import Model
from armrag.tasks import Task

_MOST_OPEN, _MOST_COLLECTIONS = 64, 10_000


@dataclass(frozen=True)
class Desk:
    """One collection, with what searches it and what teaches it."""

    memory: Memory
    solver: Solver
    review: Review


class Desks:
    """Opens collections as requests name them. `choices` are `Solver`'s arguments."""

    def __init__(
        self,
        memory: Memory,
        model: Model,
        verifier: Task | None,
        keep_days: float,
        choices: Mapping[str, Any],
        *,
        share: bool,
    ) -> None:
        self.model, self.verifier, self.keep_days = model, verifier, keep_days
        self.instructions: str | None = choices.get("instructions")
        self.where: Mapping[str, object] = choices.get("where") or {}
        self.health, self._choices, self._share = Health(memory.store), choices, share
        self.home = self._desk(memory)
        self._others: OrderedDict[str, Desk] = OrderedDict()
        self._lock = threading.Lock()

    def __getitem__(self, collection: str) -> Desk:
        home = self.home.memory
        if collection == home.collection:
            return self.home
        with self._lock:
            if collection not in self._others:
                names = home.store.collections()
                if collection not in names and len(names) >= _MOST_COLLECTIONS:
                    raise InputError(f"The memory has {len(names):,} collections. Use one of them.")
                self._others[collection] = self._desk(home._beside(collection))
            self._others.move_to_end(collection)
            if len(self._others) > _MOST_OPEN:
                self._others.popitem(last=False)  # its file closes when its last request ends
            return self._others[collection]

    def of(self, caller: Caller, owner: str | None = None) -> Desk:
        """A caller's collection, as its owner sees it, or as another does."""
        desk = self[caller.collection]
        if not (owner := caller.owner if owner is None else owner):
            return desk
        review = desk.review.of(owner)
        return Desk(review.memory, desk.solver.over(review.memory), review)

    def check_known(self, caller: Caller) -> None:
        """A token that only asks makes no collection, unless that is its own."""
        home, grant = self.home.memory, caller.grant
        is_free = grant.can_teach or caller.collection in {grant.collection, home.collection}
        if not (is_free or caller.collection in home.store.collections()):
            raise NotFoundError(f"There is no collection {caller.collection!r}.")

    def solver(self, memory: Memory, model: Model, hops: int = 1) -> Solver:
        """With the operator's choices."""
        return Solver(model, memory, verifier=self.verifier, hops=hops, **self._choices)

    def close(self) -> None:
        """Close every collection."""
        for desk in (self.home, *self._others.values()):
            desk.memory.store.close(finish=False)

    def _desk(self, memory: Memory) -> Desk:
        review = Review(memory, self.verifier, keep_days=self.keep_days, share=self._share)
        return Desk(memory, self.solver(memory, self.model), review)
