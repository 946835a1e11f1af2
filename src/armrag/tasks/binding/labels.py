"""Reuse for `exact`: a label is a template with no slots."""

from armrag.core.records import Problem, alternatives
from armrag.tasks.base import Task
from armrag.tasks.binding.base import Binder
from armrag.tasks.binding.pieces import Piece
from armrag.tasks.spans import marked_answers, visible


class LabelBinder(Binder):
    """A reason that came with a label was for another question, so it is left out."""

    name = "labels"

    def __init__(self, task: Task) -> None:
        self._task = task

    def read(self, solved: Problem) -> Piece | None:
        """The reference, or else the answer in the reply."""
        label = next(iter(alternatives(solved.answer)), "") or self._task.extract(solved.rationale)
        return Piece("", (label.strip(),)) if label else None

    def write(self, tree: Piece, like: str) -> str:
        """The label, after "Answer:" if the stored reply marks its own."""
        return f"Answer: {tree.key}" if marked_answers(visible(like)) else tree.key
