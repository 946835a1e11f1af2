"""What a user chose. The collection's remembered settings fill in the rest."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from armrag.core.forms import Form
from armrag.core.instructions import instructions_key
from armrag.memory.collection import Memory
from armrag.memory.finding import DEFAULT_K
from armrag.memory.retrieval.options import Retrieval
from armrag.models import Model
from armrag.pipeline.bound import Bound, Calibration
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.obfuscating import by_model
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.recall import Recall
from armrag.pipeline.saving import SavedReplies
from armrag.pipeline.support import Threshold
from armrag.tasks import Task
from armrag.tasks.choosing import TaskChoice
from armrag.tasks.structured import within

LOGGED_UNDER = "logged_under"
"""In the settings, the key of the system prompt that an imported log was written under."""
_lock = threading.Lock()


@dataclass(frozen=True)
class Setup:
    """The settings are read for each pipeline, since another process may change them."""

    model: Model
    memory: Memory
    tasks: TaskChoice = field(default_factory=lambda: TaskChoice(None))
    retrieval: Retrieval = field(default_factory=Retrieval)
    instructions: str | None = None
    fallback: Model | None = None
    trained: dict[str, Memory] = field(default_factory=dict)
    """The memory as each model searches it. Copies of a setup share this."""
    form: Form | None = None
    """One request's own tools and schema."""

    def judge(self) -> Task:
        """The task that judges replies."""
        return self.tasks.to_judge(self.memory.settings())

    def pipeline(self, task: Task | None = None, saved: SavedReplies | None = None) -> Pipeline:
        """With `saved` it is for a study, in which hints that `tune` has turned off return."""
        return self._pipeline(self.memory.settings(), task, saved)

    def study(self, task: Task | None = None, *, fresh: bool = False) -> Pipeline:
        """One that saves its calls."""
        return self.pipeline(task, SavedReplies(self.memory, self.model, "eval", fresh=fresh))

    def cascade(self, study: Pipeline | None = None) -> Cascade:
        """Every stage that is set up. It saves its calls where a `study` does."""
        settings, strong = self.memory.settings(), None
        pipeline = self._pipeline(settings, study.task if study else None, None)
        pipeline = replace(pipeline, saved=study.saved if study else None)
        if self.fallback:
            saved = pipeline.saved and pipeline.saved.of(self.fallback)
            strong = replace(pipeline, model=self.fallback, saved=saved)
        bound, threshold = Bound.of(self.memory, settings), Threshold.of(pipeline, settings)
        return Cascade(pipeline, strong, bound, threshold)

    def _pipeline(
        self, settings: Mapping[str, Any], task: Task | None, saved: SavedReplies | None
    ) -> Pipeline:
        model, chosen = self.model, self.retrieval
        form, task = self.form or self.tasks.form_in(settings), task or self.tasks.to_word(settings)
        task = task and within(task, form)
        usual = settings.get("instructions") or model.conventions.instructions
        tuned = Calibration.of(settings)
        keys = [instructions_key(usual), tuned and tuned.instructions, settings.get(LOGGED_UNDER)]
        is_wanted = bool(saved) or chosen.k is not None or chosen.retriever is not None
        retrieval = replace(
            chosen,
            retriever=chosen.retriever or settings.get("retriever"),
            k=settings.get("k", DEFAULT_K) if chosen.k is None else chosen.k,
            condenser=model if chosen.condenser == "model" else chosen.condenser,
        )
        recall = Recall(
            self._searched(),
            retrieval,
            task,
            partial(by_model, model=model, saved=saved),
            with_solutions=is_wanted or settings.get("hints", True),
            usual=frozenset(key for key in keys if isinstance(key, str)),
            form=form,
        )
        instructions = usual if self.instructions is None else self.instructions
        return Pipeline(
            model=model, recall=recall, task=task, instructions=instructions, saved=saved
        )

    def _searched(self) -> Memory:
        """The memory, with the model's own query encoder if the two were trained together."""
        checkpoint = self.model.conventions.checkpoint
        if not (checkpoint and self.memory.stored.has("passage")):
            return self.memory
        with _lock:
            if self.model.name not in self.trained:
                self.trained[self.model.name] = self.memory.with_queries_of(checkpoint)
        return self.trained[self.model.name].of(self.memory.owner)
