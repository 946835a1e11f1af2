"""A request's way through the cascade. Each step blocks, so it is taken off the event loop."""

from contextlib import suppress
from dataclasses import replace

from armrag.core.errors import ArmragError
from armrag.core.query import Query
from armrag.core.records import Problem
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.hinted import prompt_for, with_window
from armrag.integrations.proxy.plain import allows
from armrag.pipeline.bound import Calibration
from armrag.pipeline.cascade import Call, Cascade
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.setup import Setup
from armrag.pipeline.trace import Attempt, Trace


def warm_up(setup: Setup) -> None:
    """Fit a tuned collection's templates, which may take longer than a request can wait."""
    with suppress(ArmragError):  # the first request will meet it again, and log it
        if Calibration.of(setup.memory.settings()):
            setup.pipeline().candidates(Query(Problem("How many are there?")))


class Walk:
    """`step` is the call that is wanted next, or at the end, the trace."""

    def __init__(self, cascade: Cascade, query: Query, body: Json) -> None:
        self._cascade, self._body = cascade, body
        self._steps = cascade.steps(query)
        self.step = step = self._next(None)
        if isinstance(step, Trace) and step.accepted and not allows(body, step.accepted.text):
            self._steps = replace(cascade, bound=None).steps(query)
            self.step = step = self._next(None)
            if isinstance(step, Trace):
                self.step = replace(step, reason="the request's stop or cap would cut the answer")

    def prompt(self, call: Call, window: int | None) -> Prompt:
        """`window` is that of the model which is called, if it is known."""
        cascade, query = self._cascade, with_window(call.query, self._body, window)
        strong = cascade.strong if call.stage == "fallback" else None
        return prompt_for(strong or cascade.pipeline, query, call.hints)

    def advance(self, attempt: Attempt) -> Call | Trace:
        """Tell it what came of the call."""
        self.step = self._next(attempt)
        return self.step

    def _next(self, attempt: Attempt | None) -> Call | Trace:
        try:
            return self._steps.send(attempt) if attempt else next(self._steps)
        except StopIteration as end:
            trace: Trace = end.value
            return trace
