"""What a user chose. The collection's remembered settings fill in the rest."""

import threading
from dataclasses import dataclass, field, replace
from functools import partial

from armrag.memory.collection import Memory
from armrag.memory.retrieval.options import Retrieval
from armrag.models import Model
from armrag.pipeline.obfuscating import by_model
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.recall import Recall
from armrag.pipeline.saving import SavedReplies
from armrag.tasks import Task
from armrag.tasks.choosing import TaskChoice

_lock = threading.Lock()


@dataclass(frozen=True)
class Setup:
    """The settings are read for each pipeline, since another process may change them."""

    model: Model
    memory: Memory
    tasks: TaskChoice = field(default_factory=lambda: TaskChoice(None))
    retrieval: Retrieval = field(default_factory=Retrieval)
    instructions: str | None = None
    trained: dict[str, Memory] = field(default_factory=dict)
    """The memory as each model searches it. Copies of a setup share this."""

    def judge(self) -> Task:
        """The task that judges replies."""
        return self.tasks.to_judge(self.memory.settings().get("verifier"))

    def pipeline(self, task: Task | None = None, saved: SavedReplies | None = None) -> Pipeline:
        """With `saved` it is for a study, in which hints that `tune` has turned off return."""
        settings, model, retrieval = self.memory.settings(), self.model, self.retrieval
        task = task or self.tasks.to_word(settings.get("verifier"))
        if (instructions := self.instructions) is None:
            instructions = settings.get("instructions") or model.conventions.instructions
        is_wanted = bool(saved) or retrieval.k is not None or retrieval.retriever is not None
        recall = Recall(
            self._searched(),
            replace(retrieval, condenser=model) if retrieval.condenser == "model" else retrieval,
            task,
            partial(by_model, model=model, saved=saved),
            with_solutions=is_wanted or settings.get("hints", True),
        )
        return Pipeline(
            model=model, recall=recall, task=task, instructions=instructions, saved=saved
        )

    def study(self, task: Task | None = None, *, fresh: bool = False) -> Pipeline:
        """One that saves its calls."""
        return self.pipeline(task, SavedReplies(self.memory, self.model, "eval", fresh=fresh))

    def _searched(self) -> Memory:
        """The memory, with the model's own query encoder if the two were trained together."""
        checkpoint = self.model.conventions.checkpoint
        if not (checkpoint and self.memory.stored.has("passage")):
            return self.memory
        with _lock:
            if self.model.name not in self.trained:
                self.trained[self.model.name] = self.memory.with_queries_of(checkpoint)
        return self.trained[self.model.name].of(self.memory.owner)
