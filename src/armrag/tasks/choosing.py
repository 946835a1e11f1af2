"""The task for some work: the verifier that the user gave, or else the collection's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from armrag.core.forms import Form
from armrag.tasks import Task, Verifier, open_task, remembered_task, wording_task
from armrag.tasks.structured import CallTask, within


class TaskChoice:
    """It opens each once. `settings` are the collection's at the time."""

    def __init__(self, given: Verifier | None, form: Form | None = None) -> None:
        self.given = None if given is None else open_task(given)
        is_call = isinstance(self.given, CallTask)
        self.form = replace(form, must_call=True) if form and form.tools and is_call else form
        """The tools or schema that the user gave, which replace the collection's."""
        self._opened: dict[str | None, Task | None] = {}

    def form_in(self, settings: Mapping[str, Any]) -> Form:
        """The tools or schema that replies must fit."""
        return self.form or Form.of(settings)

    def to_judge(self, settings: Mapping[str, Any]) -> Task:
        """It raises where there is none, or where the memory would choose code to run."""
        remembered = self._name(settings)
        is_open = (remembered or "").startswith("sql:") and self._opened.get(remembered)
        return within(self.given or is_open or remembered_task(remembered), self.form_in(settings))

    def to_word(self, settings: Mapping[str, Any]) -> Task | None:
        """For wording prompts and reading answers, which runs no code."""
        remembered = self._name(settings)
        if not (self.given or remembered in self._opened):
            self._opened[remembered] = wording_task(remembered)
        task = self.given or self._opened[remembered]
        return task and within(task, self.form_in(settings))

    def _name(self, settings: Mapping[str, Any]) -> str | None:
        """Tools need no verifier to be named, and nor does a schema."""
        implied = ("call" if self.form.tools else "json") if self.form else None
        return settings.get("verifier") or implied
