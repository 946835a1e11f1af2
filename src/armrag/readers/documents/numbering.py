"""The numbers that Word shows before paragraphs. Its files hold only the rules for them."""

import re
from typing import Any

from armrag.readers.documents.markup import numeral

_LEVELS = 9


def value(element: Any, path: str, default: str = "", name: str = "val") -> str:
    """An attribute of the element at a path such as `pPr/pStyle`, in any edition's namespace."""
    if element is not None and path:
        element = element.find("{*}" + path.replace("/", "/{*}"))
    if element is None:
        return default
    return str(element.get(element.tag[: element.tag.find("}") + 1] + name, default))


class Numbering:
    """Counts as the paragraphs come."""

    def __init__(self, rules: Any) -> None:
        self._lists = {value(e, "", name="numId"): e for e in rules.iterfind("{*}num")}
        kinds = rules.findall("{*}abstractNum")
        linked = {value(kind, "styleLink", "none"): kind for kind in kinds}
        self._kinds = {
            value(kind, "", name="abstractNumId"): linked.get(value(kind, "numStyleLink"), kind)
            for kind in kinds
        }
        self._counts: dict[str, dict[int, int]] = {}
        self._begun: set[tuple[str, int]] = set()

    def next(self, name: str, depth: int) -> str:
        """What stands before the next paragraph of a list, such as `2.1` or `(a)`."""
        if (chosen := self._lists.get(name)) is None or not 0 <= depth < _LEVELS:
            return ""
        kind = value(chosen, "abstractNumId")
        own = [*self._kinds.get(kind, ()), *chosen.iter("{*}lvl")]
        levels = {int(at): level for level in own if (at := value(level, "", name="ilvl"))}
        counts = self._counts.setdefault(kind, {})  # lists of one kind go on from each other
        for change in chosen.iterfind("{*}lvlOverride"):
            is_first = (
                value(change, "", name="ilvl") == str(depth) and (name, depth) not in self._begun
            )
            if is_first and (start := value(change, "startOverride")):
                counts[depth] = int(start) - 1
        self._begun.add((name, depth))

        def count(at: int) -> int:
            return counts.setdefault(at, int(value(levels.get(at), "start", "1")))

        counts[depth] = counts[depth] + 1 if depth in counts else count(depth)
        for deeper in range(depth + 1, _LEVELS):
            if value(levels.get(deeper), "lvlRestart") != "0":
                counts.pop(deeper, None)
        if (level := levels.get(depth)) is None or value(level, "numFmt") == "bullet":
            return "-"

        def shown(found: re.Match[str]) -> str:
            at, is_legal = int(found[1]) - 1, level.find("{*}isLgl") is not None
            return numeral(count(at), "" if is_legal else value(levels.get(at), "numFmt"))

        return re.sub(r"%(\d)", shown, value(level, "lvlText"))
