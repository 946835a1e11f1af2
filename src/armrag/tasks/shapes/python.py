"""A Python program's shape: its syntax tree, without names or values. It is never run."""

import ast
import builtins
import math
import re
import warnings
from collections import Counter

from armrag.tasks.shapes.base import Shape
from armrag.tasks.spans import fenced_blocks

_LOOPS = (ast.For, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NOISE = (ast.Name, ast.Constant, ast.expr_context, ast.arguments, ast.arg, ast.Module, ast.alias)


def python_shape(text: str) -> Shape | None:
    """None if the text defines no function, and has no block that is marked as Python."""
    start = re.search(r"^(?:def|import|from|class) ", text, re.MULTILINE)
    unfenced = text[start.start() :] if start else ""
    for language, code in [*reversed(fenced_blocks(text)), ("", unfenced)]:
        if not (language.startswith("py") or "def " in code):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        if pieces := Counter(filter(None, map(_piece, ast.walk(tree)))):
            return Shape({name: math.sqrt(n) for name, n in pieces.items()}, _name(tree, pieces))
    return None


def _piece(node: ast.AST) -> str:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return f".{node.func.attr}"
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return f"{node.func.id}()" if hasattr(builtins, node.func.id) else "Call"
    if isinstance(node, ast.Import):
        return f"import {node.names[0].name}"
    if isinstance(node, ast.ImportFrom):
        return f"import {node.module}"
    return "" if isinstance(node, _NOISE) else type(node).__name__


def _name(tree: ast.AST, pieces: Counter[str]) -> str:
    def within(node: ast.AST) -> list[ast.AST]:
        return [each for each in ast.walk(node) if each is not node]

    nodes = within(tree)
    in_loops = [each for node in nodes if isinstance(node, _LOOPS) for each in within(node)]
    traits = {
        "a regular expression": pieces["import re"],
        "a recursion": any(
            isinstance(each, ast.Call) and getattr(each.func, "id", None) == node.name
            for node in nodes
            if isinstance(node, ast.FunctionDef)
            for each in within(node)
        ),
        "a sort": pieces["sorted()"] or pieces[".sort"],
        "nested loops": any(isinstance(each, _LOOPS) for each in in_loops),
        "a loop with a condition": any(isinstance(each, ast.If) for each in in_loops),
        "a loop": in_loops,
        "a comprehension": any(isinstance(node, _COMPREHENSIONS) for node in nodes),
        "a choice among cases": pieces["If"] or pieces["IfExp"],
        "a formula": pieces["BinOp"],
    }
    return next((name for name, has in traits.items() if has), "a few calls")
