"""Which arms there are, and which of them can be compared with what the user has set up."""

from collections.abc import Sequence

from armrag.core.errors import InputError
from armrag.memory.retrieval import RETRIEVERS, find_retriever
from armrag.models.base import NoModel
from armrag.pipeline.setup import Setup
from armrag.tasks import Task

CONTROLS = ("none", "self-consistency", "copy", "random", "fallback")
STAGED = ("reuse", "cascade")
WITHOUT_MODEL = frozenset({"reuse", "copy"})


def arrange(names: Sequence[str]) -> list[str]:
    """The named arms, once each: the controls, then the retrievers, then reuse and the cascade."""
    names = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    own = (*CONTROLS, *STAGED)
    retrievers = [name for name in names or [""] if name not in own]
    if unknown := [name for name in retrievers if name.partition(":")[0] not in RETRIEVERS]:
        known = ", ".join([*own, *RETRIEVERS])
        raise InputError(f"There is no arm {unknown[0]!r}. Compare any of: {known}.")
    for name in retrievers:
        find_retriever(name)
    return sorted(set(names), key=(*CONTROLS, *retrievers, *STAGED).index)


def choose(names: Sequence[str] | None, setup: Setup, task: Task) -> list[str]:
    """The named arms, or else the usual ones. It raises if any of them cannot run."""
    arms = arrange(_usual(setup) if names is None else names)
    if "fallback" in arms and not setup.fallback:
        raise InputError("The arm fallback needs a stronger model. Name one with --fallback.")
    needy = [arm for arm in arms if arm not in {*WITHOUT_MODEL, "cascade"}]
    if needy and isinstance(setup.model, NoModel):
        raise InputError(
            f"The arm {needy[0]} cannot run with --model none. Name a model, or compare only "
            "reuse, copy and cascade."
        )
    if "reuse" in arms and not task.binder():
        raise InputError(
            f"Solutions cannot be reused under {task.name}, so there is no arm reuse. It needs "
            "sql with its database at hand, numeric, math or exact."
        )
    return arms


def _usual(setup: Setup) -> Sequence[str]:
    if isinstance(setup.model, NoModel):
        return STAGED
    plain = ("none", "random", "dense")
    if setup.fallback:
        return (*plain, "fallback", "cascade")
    cascade = setup.cascade()
    return (*plain, "cascade") if cascade.bound or cascade.threshold else plain
