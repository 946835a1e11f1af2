"""`call` and `json`: a reply that is data is compared by value, and must fit its schema."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from armrag.core.calls import Step, calls_text, step_of, steps_in
from armrag.core.forms import Form
from armrag.core.json_values import by_value, embedded_values, json_values
from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.base import Task
from armrag.tasks.binding.calls import CallBinder, JsonBinder
from armrag.tasks.custom import FunctionTask
from armrag.tasks.spans import fenced_blocks

_NO_FORM = Form()


class StructuredTask(Task):
    """`form` has the request's tools or schema."""

    can_fail = True

    def __init__(self, form: Form = _NO_FORM) -> None:
        self.form = form

    def run(self, reply: str) -> Verdict:
        """Whether it fits the schema. A reply in words is not this task's to refuse."""
        fault = self._fault(extracted) if (extracted := self.extract(reply)) else ""
        return Verdict(not fault, extracted, fault)

    def faults(self, replies: Sequence[str]) -> list[str]:
        """Why each no longer fits."""
        return [self.run(reply).reason for reply in replies]

    def complete(self, solution: str, problem: Problem) -> str:
        """The data alone, since words before it could not be parsed."""
        return self.bare_reply(problem) or solution

    def bare_reply(self, problem: Problem) -> str:
        """The reference, as this task writes it."""
        return self._reference(super().bare_reply(problem)) or ""

    def _reference(self, text: str) -> str | None:
        return self._extract(text)

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        if fault := self._fault(extracted):
            return Verdict(False, extracted, fault)
        wanted = filter(None, map(self._reference, alternatives(problem.answer)))
        return Verdict(any(self._matches(extracted, each) for each in wanted), extracted)

    def _matches(self, extracted: str, reference: str) -> bool:
        return self.ballot(extracted) == self.ballot(reference)

    @abstractmethod
    def _fault(self, extracted: str) -> str: ...


class CallTask(StructuredTask):
    """Calls that are made together may come in any order. None is ever run."""

    name = "call"
    answer_fields = ("call calls", "toolcall toolcalls functioncall")

    def __init__(self, form: Form = _NO_FORM) -> None:
        super().__init__(form)
        if form.tools is None:  # where there are some, the model's own API tells it of them
            self.guidance = 'Reply with only a tool call, as {"name": ..., "arguments": {...}}.'

    def ballot(self, extracted: str) -> Hashable | None:
        """Its steps, by value."""
        return tuple(map(_by_value, steps_in(extracted)))

    def binder(self) -> CallBinder:
        """It proposes only calls that fit the tools."""
        return CallBinder(self, self.form)

    def value(self, extracted: str) -> Any:
        """A call, or a list of them."""
        calls = [call._asdict() for step in steps_in(extracted) for call in step]
        return calls if calls[1:] else calls[0]

    def _extract(self, text: str) -> str | None:
        """Calls among other words are one step, and each counts once."""
        if steps := steps_in(text):
            return calls_text(steps)
        calls = [call for value in embedded_values(text) for call in step_of(value)]
        return calls_text([[*{_by_value([call]): call for call in calls}.values()]])

    def _matches(self, extracted: str, reference: str) -> bool:
        """A reply of one step to a run of several has only to begin it, or make all its calls."""
        given, wanted = steps_in(extracted), steps_in(reference)
        whole = [call for step in wanted for call in step]
        if not wanted[1:]:
            return _by_value([call for step in given for call in step]) == _by_value(whole)
        if not given[1:]:
            return _by_value(given[0]) in {_by_value(wanted[0]), _by_value(whole)}
        return super()._matches(extracted, reference)

    def _fault(self, extracted: str) -> str:
        return self.form.call_fault(steps_in(extracted))

    def _audit(self, problem: Problem) -> Verdict:
        for reference in map(self._reference, alternatives(problem.answer)):
            if not reference:
                return Verdict(False, reason='it is not a call, like {"name": …, "arguments": {…}}')
            if fault := self._fault(reference):
                return Verdict(False, reason=fault)
        return Verdict(True)


class JsonTask(StructuredTask):
    """The order of keys does not count, and 1 is 1.0. The order of a list does."""

    name = "json"
    guidance = "Reply with JSON alone."
    answer_fields = ("json",)
    takes_json = True

    def ballot(self, extracted: str) -> Hashable | None:
        """Its value."""
        return (by_value(self.value(extracted)),)

    def binder(self) -> JsonBinder:
        """It proposes only values that fit the schema."""
        return JsonBinder(self, self.form)

    def value(self, extracted: str) -> Any:
        """As Python has it."""
        return json.loads(extracted)

    def _extract(self, text: str) -> str | None:
        """The whole reply, or its last block of JSON, or the longest value among its words."""
        blocks = [code for _, code in reversed(fenced_blocks(text))]
        whole = next((own for each in (text, *blocks) if len(own := json_values(each)) == 1), None)
        written = (json.dumps(own, ensure_ascii=False) for own in whole or embedded_values(text))
        return max(written, key=len, default=None)

    def _reference(self, text: str) -> str | None:
        """A file's string has lost its quotation marks."""
        is_plain = len(json_values(text)) != 1 and not text.lstrip().startswith(("{", "[", "`"))
        return json.dumps(text, ensure_ascii=False) if text and is_plain else self._extract(text)

    def _fault(self, extracted: str) -> str:
        return self.form.value_fault(self.value(extracted))

    def _audit(self, problem: Problem) -> Verdict:
        for reference in map(self._reference, alternatives(problem.answer)):
            if fault := self._fault(reference) if reference else "it is not valid JSON":
                return Verdict(False, reason=fault)
        return Verdict(True)


def within(task: Task, form: Form) -> Task:
    """A task that checks replies against a request's tools or schema, if it is one that can."""
    return type(task)(form) if isinstance(task, StructuredTask) and task.form != form else task


def task_for(reply: str, task: Task | None) -> Task | None:
    """Calls are judged as calls, whatever the collection's other replies are."""
    is_others = not isinstance(task, StructuredTask | FunctionTask)
    return CallTask() if is_others and steps_in(reply) else task


def _by_value(step: Step) -> Hashable:
    return frozenset(Counter((call.name, by_value(call.arguments)) for call in step).items())
