"""The task for some work: the verifier that the user gave, or else the collection's."""

from armrag.tasks import Task, Verifier, open_task, remembered_task, wording_task


class TaskChoice:
    """It opens each once. `remembered` is the name in the collection's settings at the time."""

    def __init__(self, given: Verifier | None) -> None:
        self.given = None if given is None else open_task(given)
        self._opened: dict[str | None, Task | None] = {}

    def to_judge(self, remembered: str | None) -> Task:
        """It raises where there is none, or where the memory would choose code to run."""
        is_open = (remembered or "").startswith("sql:") and self._opened.get(remembered)
        return self.given or is_open or remembered_task(remembered)

    def to_word(self, remembered: str | None) -> Task | None:
        """For wording prompts and reading answers, which runs no code."""
        if not (self.given or remembered in self._opened):
            self._opened[remembered] = wording_task(remembered)
        return self.given or self._opened[remembered]
