"""An arithmetic solution's shape: its operations, and which feeds which."""

import ast
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from armrag.tasks.equations import calculations, is_number
from armrag.tasks.shapes.base import Shape, Uses

_OPERATIONS: dict[type, tuple[str, Callable[[float, float], float]]] = {
    ast.Add: ("sum", operator.add),
    ast.Sub: ("difference", operator.sub),
    ast.Mult: ("product", operator.mul),
    ast.Div: ("quotient", operator.truediv),
    ast.Pow: ("power", math.pow),
}
_FIRST_INPUTS = {"difference": "minuend", "quotient": "dividend"}
_PLACES = ("sum", "difference", "product", "quotient", *_FIRST_INPUTS.values())
ROLES = (*_PLACES, *(f"then {place}" for place in _PLACES), "percentage", "discount", "markup")
"""Where a number stands in a step, where the result stands in the next, and what a rate does."""
_PERCENTAGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(?:\\?%|per ?cent)", re.IGNORECASE)
_LINK_WEIGHT = 0.15
_CHANGE_WEIGHT = 2.5
"""For a discount or a markup, since either is a misleading hint for the other."""
_MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class _Node:
    value: float
    operation: str = ""
    inputs: tuple["_Node", ...] = ()
    role: str = ""
    """`rate` (20%), `kept` (80%) or `grown` (120%); or for a result, what that did."""
    base: "_Node | None" = None
    """What a percentage, discount or markup was taken on."""


def arithmetic_shape(text: str, question: str) -> Shape | None:
    """None if the text calculates nothing."""
    graph = _Graph({float(number) / 100 for number in _PERCENTAGE.findall(question)})
    for calculation in calculations(text)[:_MOST_STEPS]:
        graph.add(calculation)
    if not graph.nodes:
        return None
    parts: dict[str, float] = dict(Counter(node.operation for node in graph.nodes))
    for node in graph.nodes:
        links = (f"{each.operation} in {node.operation}" for each in node.inputs if each.inputs)
        parts |= dict.fromkeys(links, _LINK_WEIGHT)
        if node.base:
            parts |= {node.role: _CHANGE_WEIGHT} | {"percentage": 1}
    return Shape(parts, _name(graph.nodes), _uses(graph.nodes))


class _Graph:
    """A number that equals an earlier step's result is taken to be that result."""

    def __init__(self, rates: set[float]) -> None:
        self.nodes: list[_Node] = []
        self._rates = rates
        self._steps: dict[str, _Node] = {}
        self._last: list[_Node] = []

    def add(self, calculation: str) -> None:
        words = calculation.split()
        self._rates |= {_value(word) for word in words if word.endswith("%")}
        try:
            source = " ".join(repr(_value(word)) if is_number(word) else word for word in words)
            made: list[_Node] = []
            node = self._node(ast.parse(source.replace("^", "**"), mode="eval").body, made)
        except (ArithmeticError, SyntaxError, ValueError):
            return
        if made and calculation not in self._steps and not self._restates_last(node):
            self.nodes += made
            self._steps[calculation], self._last = node, made

    def _restates_last(self, node: _Node) -> bool:
        """Working is often said again, or simplified on its way: 3 * 4 + 5 = 12 + 5."""
        known = [each.value for made in self._last for each in made.inputs]
        is_known = all(any(_equal(each.value, value) for value in known) for each in node.inputs)
        return is_known and _equal(node.value, self._last[-1].value)

    def _node(self, tree: ast.expr, made: list[_Node]) -> _Node:
        if isinstance(tree, ast.Constant) and isinstance(value := tree.value, float):
            earlier = (n for n in reversed(self._steps.values()) if _equal(n.value, value))
            return next(earlier, None) or _Node(value, role=self._share(value))
        if not isinstance(tree, ast.BinOp) or type(tree.op) not in _OPERATIONS:
            raise ValueError("not arithmetic")
        name, apply = _OPERATIONS[type(tree.op)]
        left, right = self._node(tree.left, made), self._node(tree.right, made)
        value = apply(left.value, right.value)
        role, base = self._effect(name, left, right, value)
        made.append(_Node(value, name, (left, right), role or self._share(value), base))
        return made[-1]

    def _share(self, value: float) -> str:
        forms = (("rate", value), ("kept", 1 - value), ("grown", value - 1))
        return next((role for role, x in forms if any(_equal(x, r) for r in self._rates)), "")

    def _effect(
        self, operation: str, left: _Node, right: _Node, value: float
    ) -> tuple[str, _Node | None]:
        """It goes by values, since 10% may be written as 0.1, 10 / 100 or 10 * .01."""
        if operation in {"sum", "difference"}:
            for whole, part in ((left, right), (right, left)):
                if part.role == "percentage" and part.base and _equal(part.base.value, whole.value):
                    return "markup" if operation == "sum" else "discount", whole
        elif operation in {"product", "quotient"} and not self._share(value):
            effects = {"rate": "percentage", "kept": "discount", "grown": "markup"}
            for base in _factors(left, right):
                if base.value and (share := self._share(value / base.value)):
                    return effects[share], base
        return "", None


def _uses(nodes: list[_Node]) -> Uses:
    placed = [
        (each, node.operation if at else _FIRST_INPUTS.get(node.operation, node.operation), node)
        for node in nodes
        for at, each in enumerate(node.inputs)
    ]
    first_places = {each: place for each, place, _ in reversed(placed)}
    uses: dict[float, Counter[str]] = {}
    for each, place, step in placed:
        if not each.inputs:
            later = [f"then {first_places[step]}"] if step in first_places else []
            uses.setdefault(round(each.value, 6), Counter()).update([place, *later])
    for node in nodes:
        if node.base and node.base.value:
            rate = abs(node.value / node.base.value - (node.role != "percentage"))
            uses.setdefault(round(rate, 6), Counter())[node.role] += 1
    return uses


def _factors(*nodes: _Node) -> Iterator[_Node]:
    yield from nodes
    for node in nodes:
        if node.operation in {"product", "quotient"} and not node.base:
            yield from node.inputs


def _name(nodes: list[_Node]) -> str:
    """The last operation and what mostly feeds it; or the last percentage, and its base."""
    taken = [node for node in nodes if node.base]
    if not (taken and (base := taken[-1].base)):
        return _described(nodes[-1])
    role, link = taken[-1].role, "of" if taken[-1].role == "percentage" else "on"
    return f"a {role} {link} {_described(base)}" if base.inputs else f"a {role}"


def _described(node: _Node) -> str:
    feeding, waiting, seen = Counter[str](), list(node.inputs), set()
    while waiting:
        if (each := waiting.pop()) in seen or not each.inputs:
            continue
        seen.add(each)
        if each.operation == node.operation:
            waiting += each.inputs
        else:
            feeding[each.operation] += 1
    if not feeding:
        return f"a {node.operation}"
    return f"a {node.operation} of {feeding.most_common(1)[0][0]}s"


def _value(word: str) -> float:
    return float(word.rstrip("%")) / (100 if word.endswith("%") else 1)


def _equal(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6)
