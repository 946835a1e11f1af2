"""A collection's templates, kept in step with its solutions."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from armrag.core.batches import batches
from armrag.core.entries import Solution, solutions_in
from armrag.core.errors import ArmragError
from armrag.core.records import Fitted, Vectors, digest
from armrag.memory.reuse.calls import examples as calls
from armrag.memory.reuse.calls.proposing import Proposer
from armrag.memory.reuse.calls.words import WordReader
from armrag.memory.reuse.examples import Example, example_of
from armrag.memory.reuse.guesses import Guess, ranked
from armrag.memory.reuse.guessing import proposals
from armrag.memory.reuse.library import Library, Shelf
from armrag.memory.reuse.numbering import Habits, habits_of
from armrag.memory.reuse.saving import packed, unpacked
from armrag.memory.store import Scope, Store
from armrag.models.encoders import Encoder, normalised
from armrag.tasks.binding.base import Binder
from armrag.tasks.binding.calls import CallBinder
from armrag.tasks.binding.pieces import Piece

MOST_SOLUTIONS, LONGEST_QUESTION, LONGEST_SOLUTION = 50_000, 2000, 10_000
_NAME, _READING = "templates-1", "2"
"""The second goes up whenever solutions are read differently, so that they are read anew."""
_MOST_VIEWS, _MOST_RETIRED, _AT_ONCE, _FEWEST_TO_SAVE = 32, 200, 2000, 20

ReplyOf = Callable[[Solution], str]


@dataclass(frozen=True)
class _View:
    shelf: Shelf
    problems: list[str]
    """That of each row."""


class Templates:
    """It reads each solution once, for one binder. Every owner's view of a collection shares it.

    The store says which examples an asker may be shown. Only the shared ones are saved.
    """

    def __init__(
        self, store: Store, binder: Binder, reply_of: ReplyOf, encoder: Callable[[], Encoder]
    ) -> None:
        self._encoder, self._words = encoder, WordReader(encoder)
        self._store, self._binder, self._reply_of = store.of(""), binder, reply_of
        self._lock, self._name = threading.RLock(), digest(binder.name, binder.version, _READING)
        self._examples: dict[str, Example | None] = {}
        """None for a solution that gives no template."""
        self._shared: set[str] = set()
        self._templates: dict[tuple[str, object], Piece] = {}
        self._habits, self._library, self._saved = Habits(), Library(), 0
        self._views: dict[object, _View] = {}
        self._state: tuple[int, int] | None = None
        saved = self._store.notes.fitted(_NAME, None)
        if saved and saved.settings["binder"] == self._name:
            examples, self._habits = unpacked(saved.parameters)
            self._examples = dict.fromkeys(saved.settings["entries"]) | {e.id: e for e in examples}
            self._shared, self._saved = {*self._examples}, len(self._examples)

    def guesses(
        self, owner: str, scope: Scope, question: str, vector: Vectors, binder: Binder
    ) -> list[Guess]:
        """Likeliest first. `binder` is like its own, but may be for one request."""
        if len(question) > LONGEST_QUESTION:
            return []
        unit, shelf = normalised(vector[None])[0], self.shelf(owner, scope)
        if isinstance(binder, CallBinder):
            return ranked(Proposer(question, unit, shelf, binder, self._words).proposals(), binder)
        return ranked(proposals(question, unit, shelf, binder), binder)

    def shelf(self, owner: str, scope: Scope) -> Shelf:
        """The examples in scope."""
        with self._lock:
            view = self._view(owner, replace(scope, hidden=frozenset()))
            if not scope.hidden:
                return view.shelf
            is_kept = np.array([each not in scope.hidden for each in view.problems], bool)
            return self._library.shelf(view.shelf.rows[is_kept])

    def examples(self, entries: Sequence[Solution]) -> list[Example | None]:
        """That of each, if it has one."""
        with self._lock:
            self._read([entry for entry in entries if entry.id not in self._examples])
            return [self._examples[entry.id] for entry in entries]

    def template(self, question: str, tree: Piece) -> Piece:
        """What a solution's template would be, if it were stored. Nothing is kept."""
        return self._example("", question, tree, self._learnt([(question, tree)])).template

    def shapes(self, owner: str, scope: Scope) -> set[str]:
        """The keys of the templates in scope."""
        shelf = self.shelf(owner, scope)
        return {shelf.library.examples[row].template.key for row in shelf.rows}

    def retired(self, owner: str) -> list[tuple[Solution, Example]]:
        """The latest solutions that an owner would be shown, had they not been retired."""
        latest = self._store.of(owner).entries.newest("rationale", "retired", 0, _MOST_RETIRED)
        entries = [entry for entry in solutions_in(latest) if entry.owner in {"", owner}]
        return [(a, b) for a, b in zip(entries, self.examples(entries), strict=True) if b]

    def _view(self, owner: str, scope: Scope) -> _View:
        if (state := self._store.search.changes()) != self._state:
            if self._state and state[1] != self._state[1]:
                self._drop_forgotten()
            self._state, self._views = state, {}
        key = (owner, scope.instructions, repr(scope.where))
        view = self._views.pop(key, None) or self._new_view(self._store.of(owner), scope)
        self._views = dict([*self._views.items(), (key, view)][-_MOST_VIEWS:])
        return view

    def _new_view(self, store: Store, scope: Scope) -> _View:
        """What is closest to the asker, and then the newest, speaks for a problem or a wording."""
        rows = store.search.solutions(scope, MOST_SOLUTIONS)
        self._read_by_id(store, [name for name, *_ in rows if name not in self._examples])
        closest: dict[object, int] = {}
        problems: dict[str, Example] = {}
        for name, problem, closeness in sorted(rows, key=lambda row: -row[2]):
            example = self._examples.get(name)
            if example and closest.setdefault(example.question.words, closeness) == closeness:
                problems.setdefault(problem, example)
        self._shelve(store, [e for e in problems.values() if e.id not in self._library.rows])
        self._save()
        places = {p: self._library.rows.get(example.id) for p, example in problems.items()}
        kept = {problem: row for problem, row in places.items() if row is not None}
        return _View(self._library.shelf(np.array([*kept.values()], np.intp)), [*kept])

    def _read_by_id(self, store: Store, ids: list[str]) -> None:
        self._read(
            [
                entry
                for part in batches(ids, _AT_ONCE)
                for entry in solutions_in(store.entries.get(part))
            ]
        )

    def _read(self, entries: Sequence[Solution]) -> None:
        """No owner's solutions bear on how another's are read."""
        trees = {entry.id: tree for entry in entries if (tree := self._tree(entry))}
        for owner in sorted({entry.owner for entry in entries}):
            own = [entry for entry in entries if entry.owner == owner]
            habits = self._learnt([(e.question, trees[e.id]) for e in own if e.id in trees])
            for entry in own:
                example = None
                if tree := trees.pop(entry.id, None):
                    example = self._interned(self._example(entry.id, entry.question, tree, habits))
                self._examples[entry.id] = example
            if not owner:
                self._habits, self._shared = habits, self._shared | {entry.id for entry in own}

    def _learnt(self, solved: list[tuple[str, Piece]]) -> Habits:
        return self._habits + habits_of([] if isinstance(self._binder, CallBinder) else solved)

    def _example(self, name: str, question: str, tree: Piece, habits: Habits) -> Example:
        if isinstance(self._binder, CallBinder):
            return calls.example_of(name, question, tree)
        return example_of(name, question, tree, habits)

    def _tree(self, entry: Solution) -> Piece | None:
        """A follow-up means nothing without its earlier turns."""
        if entry.context or len(entry.question) > LONGEST_QUESTION:
            return None
        reply = self._reply_of(entry)
        is_short = len(reply) <= LONGEST_SOLUTION
        return self._binder.read(replace(entry.solved, rationale=reply)) if is_short else None

    def _interned(self, example: Example) -> Example:
        name = example.template.key, example.template.slot_names
        return replace(example, template=self._templates.setdefault(name, example.template))

    def _shelve(self, store: Store, examples: list[Example]) -> None:
        vectors = {
            name: vector
            for part in batches([each.id for each in examples], _AT_ONCE)
            for name, vector in store.entries.vectors(part).items()
        }
        if kept := [each for each in examples if each.id in vectors]:
            self._library.add(kept, normalised(np.stack([vectors[each.id] for each in kept])))

    def _drop_forgotten(self) -> None:
        """The library goes in any case, since a rewrite may have changed any vector."""
        if len(self._store.entries.known([*self._examples])) < len(self._examples):
            self._examples, self._shared, self._templates = {}, set(), {}
            self._habits, self._saved = Habits(), 0
        self._library, self._words = Library(), WordReader(self._encoder)

    def _save(self) -> None:
        """Unless few are new. A memory that cannot be written to is only slower to start."""
        if len(self._shared) - self._saved < max(_FEWEST_TO_SAVE, self._saved // 10):
            return
        self._saved, ids = len(self._shared), sorted(self._shared)
        settings = {"binder": self._name, "entries": dict.fromkeys(ids, 0)}
        data = packed(filter(None, map(self._examples.get, ids)), self._habits)
        with suppress(ArmragError), self._store.together():
            if len(self._store.entries.known(ids)) == len(ids):  # none was forgotten meanwhile
                self._store.notes.save_fitted(_NAME, Fitted(settings, data), {})
