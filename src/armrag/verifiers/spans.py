"""Find the part of a reply that is its answer."""

import re

_THINK_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_THINK_START = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_MARKER = re.compile(
    r"(?P<boxed>\\(?:boxed|fbox) ?\{)"
    r"|(?<!#)####(?!#)(?![ \t]*(?:\*\*)?(?:step\b|\d+[.)][ \t]+[^\W\d]))"
    r"|\banswer(?: to (?:the|this|your) (?:question|problem))?[*_]{0,2}"
    r"(?:(?: is\b| would be\b| will be\b)[*_]{0,2}:?| ?[:=\uff1a])"
    r"|<answer>|^(?-i:A):",
    re.IGNORECASE | re.MULTILINE,
)
_FENCE = re.compile(r"```+(?:([\w+#-]*)[ \t]*\r?\n|(sql|python)\b)?(.*?)(?:```+|\Z)", re.I | re.S)
_MOST_MARKERS = 50


def visible(reply: str) -> str:
    """A reply without its thinking, which may lack either the opening or the closing tag."""
    return _THINK_START.split(_THINK_END.split(reply)[-1])[0].strip()


def marked_answers(text: str) -> list[str]:
    r"""What follows each of `####`, `\boxed{` and "the answer is", the last one first."""
    found = []
    for marker in reversed(list(_MARKER.finditer(text))[-_MOST_MARKERS:]):
        rest = text[marker.end() :]
        if marker["boxed"]:
            span = _until_closing_brace(rest)
        else:
            lines = (line.strip("* \t:") for line in rest.partition("</answer>")[0].splitlines())
            span = next((line for line in lines if line not in {"", "$$", "\\["}), "")
        if span.strip():
            found.append(span.strip())
    return found


def fenced_blocks(text: str) -> list[tuple[str, str]]:
    """Each fenced block's language, in lower case, and its code."""
    return [((a or b).lower(), code) for a, b, code in _FENCE.findall(text) if code.strip()]


def _until_closing_brace(text: str) -> str:
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()]
    return ""
