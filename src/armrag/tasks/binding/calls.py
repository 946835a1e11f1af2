"""Reuse for `call` and `json`: a reply is its head, which names its tools, and its leaves.

A leaf's place is its path as JSON. The first step of a path is the number of its call.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from armrag.core.calls import Call, calls_text, steps_in
from armrag.core.forms import Form, Tool
from armrag.core.records import Problem
from armrag.tasks.base import Task
from armrag.tasks.binding.base import Binder, Result
from armrag.tasks.binding.pieces import Piece, Value

IN_WORDS = "in words"
"""The head of a reply that makes no call. It shows which questions need none."""
ITEM, WORKED_OUT = "item", "worked out"
"""The kinds of leaf that is one of a list of plain values, and whose value is not kept."""
_MOST_LEAVES = 100


class CallBinder(Binder):
    """Only the first step of a run is reused, since the rest depend on what the tools gave."""

    name = version = "calls"

    def __init__(self, task: Task, form: Form) -> None:
        self._task, self._form = task, form

    def read(self, solved: Problem) -> Piece | None:
        """Replies have the same head if they have the same tools, and as many of each object."""
        if not (extracted := self._task.extract(solved.rationale)):
            return tree_of(IN_WORDS, [])
        names, values = self._parted(extracted)
        leaves = [leaf for at, value in enumerate(values) for leaf in _leaves(value, [at])]
        paths = [json.loads(leaf.place) for leaf in leaves]
        objects = {
            json.dumps(path[: at + 1])
            for path in paths
            for at, step in enumerate(path)
            if at and isinstance(step, int)
        }
        head = json.dumps([names, sorted(objects)])
        return tree_of(head, leaves) if len(leaves) <= _MOST_LEAVES else None

    def write(self, tree: Piece, like: str) -> str:
        """A value that was worked out is left out."""
        values = _assembled(leaf for leaf in tree.values if leaf.kind != WORKED_OUT)
        return self._written(tools_of(tree.head.key), values)

    def run(self, tree: Piece) -> Result | None:
        """No call is ever made. It fails if it does not fit the request's tools or schema."""
        if any(leaf.kind == WORKED_OUT for leaf in tree.values):
            return Result(None, is_odd=True)
        return None if self._form.stored_fault(self.write(tree, "")) else Result(tree.key)

    def offered(self, heads: Collection[str]) -> list[tuple[Tool, bool]]:
        """The request's tools, and whether any of some heads calls each."""
        called = {name for head in heads for name in tools_of(head)}
        return [(tool, tool.name in called) for tool in self._form.tools or ()]

    def _parted(self, extracted: str) -> tuple[list[str], list[Any]]:
        calls = sorted(steps_in(extracted)[0], key=lambda call: call.name)
        return [call.name for call in calls], [call.arguments for call in calls]

    def _written(self, names: list[str], values: dict[int, Any]) -> str:
        return calls_text([[Call(name, values.get(at, {})) for at, name in enumerate(names)]])


class JsonBinder(CallBinder):
    """A JSON value is as the arguments of one call to no tool."""

    version = "json"

    def _parted(self, extracted: str) -> tuple[list[str], list[Any]]:
        return [], [json.loads(extracted)]

    def _written(self, names: list[str], values: dict[int, Any]) -> str:
        return json.dumps(values.get(0, {}), ensure_ascii=False)


def tree_of(head: str, leaves: Iterable[Value]) -> Piece:
    """The items of a list keep their order."""
    ordered = sorted(leaves, key=lambda leaf: leaf.place)
    arguments = (Piece("", (f" {leaf.place} {leaf.kind}=",), (leaf,)) for leaf in ordered)
    return Piece("", (), (Piece("tools", (head,)), *arguments))


def name_of(leaf: Value) -> str:
    """The name of its argument."""
    return names_of(leaf)[-1]


def names_of(leaf: Value) -> list[str]:
    """Those of the objects that it is in, and then its own."""
    return [step for step in json.loads(leaf.place) if isinstance(step, str)] or ["value"]


def tools_of(head: str) -> list[str]:
    """The name of each of its calls."""
    return [] if head == IN_WORDS else list(json.loads(head)[0])


def _leaves(value: Any, path: list[str | int], kind: str = "") -> Iterator[Value]:
    if isinstance(value, dict) and (value or not path[1:]):
        for name, inner in value.items():
            yield from _leaves(inner, [*path, name])
    elif isinstance(value, list) and value:
        is_plain = not any(isinstance(each, dict | list) for each in value)
        for at, inner in enumerate(value):
            yield from _leaves(inner, path, ITEM) if is_plain else _leaves(inner, [*path, at])
    else:
        is_text = isinstance(value, str)
        yield Value(json.dumps(path), (value if is_text else json.dumps(value),), is_text, kind)


class _Branch(dict[Any, Any]):
    """An object, or a list by the numbers of its items."""

    def whole(self) -> Any:
        inner = {key: e.whole() if isinstance(e, _Branch) else e for key, e in self.items()}
        is_list = all(isinstance(key, int) for key in inner)
        return [inner[at] for at in sorted(inner)] if is_list else inner


def _assembled(leaves: Iterable[Value]) -> dict[int, Any]:
    """A branch sorts before a leaf with its own path, such as a null, and so displaces it."""
    root = _Branch()
    for leaf in leaves:
        *steps, last = json.loads(leaf.place)
        branch = root
        for step in steps:
            branch = branch.setdefault(step, _Branch())
        value = leaf.text if leaf.is_text else json.loads(leaf.text)
        if leaf.kind != ITEM:
            branch.setdefault(last, value)
        elif isinstance(items := branch.setdefault(last, []), list):
            items.append(value)
    return {at: own.whole() if isinstance(own, _Branch) else own for at, own in root.items()}
