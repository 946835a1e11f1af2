"""Write down what characters mean by their position or font, so that 10^6 never reads 106.

A reader marks what is raised or lowered as it goes, and `settled` spells out a whole paragraph.
"""

import re

from armrag.core.errors import require_extra

_UP, _DOWN, _END = "\ufdd0", "\ufdd1", "\ufdd2"  # Unicode keeps these for a program's own use
APART = "\ufdd4"
"""Becomes a space if what stands on its two sides would run together, as in 2 1/2."""
_TOUCHING = re.compile(f"(?<=[\\w)]){APART}+(?=[\\w(])")
_MARK = re.compile(f"[{_UP}{_DOWN}{_END}]")
_NEIGHBOURS = re.compile(f"([{_UP}{_DOWN}])([^{_END}]*){_END}\\1(?!\\[)")
_SCRIPT = re.compile(f"([{_UP}{_DOWN}])([^{_END}]*){_END}")
_FRACTION = re.compile(
    f"{_UP}(\\w+){_END}[/\u2044\u2215]{_DOWN}?(\\w+){_END}?"
    f"|(?<![^\\s\\d]){_UP}(\\d+){_END}{_DOWN}(\\d+){_END}"
)
_PLAIN_WHEN_RAISED = re.compile(r"st|nd|rd|th|ème|\[.*\]|[^\w+\u2212-]*")
_FRENCH_ORDINAL = re.compile(r"[\dIVX](?:e|er|re)")
_SIMPLE = re.compile(r"[-+\u2212]?(?:\d+(?:[.,]\d+)*|[^\W\d_]+)|[-+\u2212]")
_PRIVATE = 0xF000
"""Where Office puts the characters of a symbol font."""


def raised(text: str) -> str:
    """Marked as a superscript."""
    return f"{_UP}{_MARK.sub('', settled(text))}{_END}"


def lowered(text: str) -> str:
    """Marked as a subscript."""
    return f"{_DOWN}{_MARK.sub('', settled(text))}{_END}"


def settled(text: str) -> str:
    """With `^` and `_` for the marks, except where those add nothing, as in 1st and H2O."""
    if APART in text:
        text = _TOUCHING.sub(" ", text).replace(APART, "")
    if _END not in text:
        return text
    joined = 1
    while joined:
        text, joined = _NEIGHBOURS.subn(r"\1\2", text)
    return _MARK.sub("", _SCRIPT.sub(_script, _FRACTION.sub(_fraction, text)))


def _fraction(found: re.Match[str]) -> str:
    is_mixed = found.string[: found.start()][-1:].isdigit()
    return " " * is_mixed + "/".join(filter(None, found.groups()))


def _script(found: re.Match[str]) -> str:
    text, whole = found[2].strip(), found.string
    before, after = whole[max(0, found.start() - 1) : found.start()], whole[found.end() :][:1]
    if found[2][-1:].isspace():
        after = " "
    if found[1] == _UP:
        is_ordinal = _FRENCH_ORDINAL.fullmatch(before + text)
        sign, is_plain = "^", bool(is_ordinal or _PLAIN_WHEN_RAISED.fullmatch(text))
    else:
        is_formula = text.isdigit() and (before.isalpha() or before == ")") and not after.isdigit()
        sign, is_plain = "_", is_formula or not text
    if is_plain:
        return found[2]
    is_clear = (_SIMPLE.fullmatch(text) and not after.isalnum()) or re.fullmatch(r"\(\w*\)", text)
    return found[2].replace(text, f"{sign}{text}" if is_clear else f"{sign}({text})")


def in_font(text: str, font: str) -> str:
    """What it shows in Symbol, Wingdings or Webdings, where m may be µ. Other fonts leave it."""
    name = re.search(r"(?:^|\+)(Symbol|W[ie][nb]g?dings)(?:[ -]?([23]))?(?:MT|-Regular)?$", font)
    if not name:
        return text
    require_extra("documents", "Reading a symbol font", "mammoth")
    from mammoth.docx.dingbats import dingbats

    family = " ".join(filter(None, name.groups()))
    codes = ((code, code - _PRIVATE if code >= _PRIVATE else code) for code in map(ord, text))
    shown = "".join(chr(dingbats.get((family, place), code)) for code, place in codes)
    return shown.replace("\u03bc", "\xb5")  # as a keyboard types it
