"""The collections that the server has open."""

import threading
from collections import OrderedDict
from dataclasses import replace

from armrag.core.errors import InputError, NotFoundError
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.health import Health
from armrag.learning.review import Review
from armrag.pipeline.setup import Setup
from armrag.tasks.choosing import TaskChoice

_MOST_OPEN, _MOST_COLLECTIONS = 64, 10_000


class Collections:
    """Opens them as requests name them. `home` is the operator's, whose choices they all have."""

    def __init__(self, home: Setup, keep_days: float, *, share: bool) -> None:
        self.home, self.keep_days, self._share = home, keep_days, share
        self.health = Health(home.memory)
        self._own = self._with_review(home)
        self._others: OrderedDict[str, tuple[Setup, Review]] = OrderedDict()
        self._lock = threading.Lock()

    def setup(self, caller: Caller) -> Setup:
        """What answers a caller, from its owner's entries and the shared ones."""
        setup, _ = self._opened(caller.collection)
        return replace(setup, memory=setup.memory.of(caller.owner))

    def review(self, caller: Caller) -> Review:
        """What keeps its replies, and learns from its feedback."""
        return self._opened(caller.collection)[1].of(caller.owner)

    def check_known(self, caller: Caller) -> None:
        """A token that only asks makes no collection, unless that is its own."""
        home, grant = self.home.memory, caller.grant
        is_free = grant.can_teach or caller.collection in {grant.collection, home.collection}
        if not (is_free or caller.collection in home.collections()):
            raise NotFoundError(f"There is no collection {caller.collection!r}.")

    def close(self) -> None:
        """Close every collection."""
        for setup, _ in (self._own, *self._others.values()):
            setup.memory.close(finish=False)

    def _opened(self, collection: str) -> tuple[Setup, Review]:
        home = self.home
        if collection == home.memory.collection:
            return self._own
        with self._lock:
            if collection not in self._others:
                names = home.memory.collections()
                if collection not in names and len(names) >= _MOST_COLLECTIONS:
                    raise InputError(f"The memory has {len(names):,} collections. Use one of them.")
                memory, tasks = home.memory.beside(collection), TaskChoice(home.tasks.given)
                other = replace(home, memory=memory, tasks=tasks, trained={})
                self._others[collection] = self._with_review(other)
            self._others.move_to_end(collection)
            if len(self._others) > _MOST_OPEN:
                self._others.popitem(last=False)  # its file closes when its last request ends
            return self._others[collection]

    def _with_review(self, setup: Setup) -> tuple[Setup, Review]:
        return setup, Review(setup.memory, setup.tasks, keep_days=self.keep_days, share=self._share)
