"""An equation on one line, from the web's MathML or from Office's own markup."""

import re
from typing import Any

from armrag.readers.documents.styles import APART, lowered, raised, settled

_ATOM = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|\w*\([^()]*\)|.?")
_INVISIBLE = re.compile("[\u2061-\u2064]")
"""Signs such as that for the product in 2x."""
_UNSEEN = {"annotation", "annotation-xml", "mphantom", "del"}
_SCRIPTS = {
    **dict.fromkeys(("msup", "mover", "sSup", "limUpp"), (raised,)),
    **dict.fromkeys(("msub", "munder", "sSub", "limLow"), (lowered,)),
    **dict.fromkeys(("msubsup", "munderover", "sSubSup"), (lowered, raised)),
}
_ROWS = {"mtable": "; ", "mtr": ", ", "m": "; ", "mr": ", ", "eqArr": "; ", "oMathPara": "; "}


def local_name(element: Any) -> str:
    """Without its namespace, which differs between the editions of a format."""
    return str(element.tag).rpartition("}")[2].rpartition(":")[2]


def linear(equation: Any) -> str:
    """As one would type it: 1/2, sqrt(2), x^2."""
    return settled(_text(equation)).strip()


def _text(element: Any) -> str:
    name = local_name(element)
    if name in _UNSEEN or name.endswith("Pr") or "strike" in element.get("notation", ""):
        return ""
    parts = [_text(child) for child in element if not local_name(child).endswith("Pr")]
    first, second, third = [*parts, "", "", ""][:3]
    if name in _SCRIPTS:
        base = f"({settled(first)})" if APART in first else first
        return base + "".join(m(p) for m, p in zip(_SCRIPTS[name], parts[1:], strict=False))
    if name in _ROWS:
        return _ROWS[name].join(parts)
    match name:
        case "mfrac" | "f":
            if _setting(element, "type", element.get("linethickness", "")) in {"noBar", "0"}:
                return f"{first} choose {second}"
            return f"{APART}{_grouped(first)}/{_grouped(second)}{APART}"
        case "msqrt":
            return f"sqrt({''.join(parts)})"
        case "mroot" | "rad":
            base, degree = (first, second) if name == "mroot" else (parts[-1], "".join(parts[:-1]))
            return f"root({base}, {degree})" if degree else f"sqrt({base})"
        case "mfenced" | "d":
            between = _setting(element, "sepChr", "|" if name == "d" else ",")
            opening = _setting(element, "begChr", element.get("open", "("))
            return (
                opening
                + between.join(parts)
                + _setting(element, "endChr", element.get("close", ")"))
            )
        case "nary":
            return f"{_setting(element, 'chr', '∫')}{lowered(first)}{raised(second)} {third}"
        case "sPre":
            return f"{lowered(first)}{raised(second)}{third}"
        case "func":
            return f"{first}{second}" if second.startswith("(") else f"{first}({second})"
        case "acc" | "bar":
            return first + _setting(element, "chr", "\u0302" if name == "acc" else "\u0305")
    return "".join(parts) if len(element) else _INVISIBLE.sub(APART, element.text or "")


def _grouped(text: str) -> str:
    return text if _ATOM.fullmatch(text := settled(text).strip()) else f"({text})"


def _setting(element: Any, name: str, default: str) -> str:
    found = element.find(f"{{*}}{local_name(element)}Pr/{{*}}{name}")
    return default if found is None else next(iter(found.attrib.values()), default)
