"""Find the part of a reply that is its answer."""

import re

from armrag.tasks.thinking import without_thinking

_MARKER = re.compile(
    r"(?P<boxed>\\(?:boxed|fbox) ?\{)"
    r"|(?<!#)####(?!#)"
    r"(?![^\n]{0,200}?[^\W\d]{2}[^\n]{0,200}\n\s*\S)"  # words with text below are a heading
    r"|(?<!this )(?<!that )(?<!check the )(?<!verify the )(?<!check our )(?<!verify our )"
    r"\b(?:answer|(?:correct|right|best) (?:option|choice))"
    r"(?: to (?:the|this|your) (?:question|problem))?[*_]{0,2}"
    r"(?:(?: is\b| would be\b| will be\b)[*_]{0,2}:?| ?[:=\uff1a])"
    r"|<answer>|^(?-i:A):",
    re.IGNORECASE | re.MULTILINE,
)
_FENCE = re.compile(r"```+(?:([\w+#-]*)[ \t]*\r?\n|(sql|python)\b)?(.*?)(?:```+|\Z)", re.I | re.S)
_TEXT = re.compile(r"\A\s*\\text(?:bf)?\{([^{}]*)\}\s*\Z")
_BETWEEN_BOXES = r"\}(?:\$|\\\))?(?:,| and| or|, and) (?:\$|\\\()?"
_JOINED = re.compile(rf"\\boxed\{{[^\n$]*?{_BETWEEN_BOXES}\Z")
_NEXT_BOX = re.compile(rf"{_BETWEEN_BOXES}\\boxed\{{")
_MOST_MARKERS = 50


def visible(reply: str) -> str:
    """A reply without its thinking, which may lack either the opening or the closing tag."""
    return without_thinking(reply, spares_mentions=False)


def after_thinking(reply: str) -> str:
    """A reply without its thinking. Unlike `visible`, it spares a tag within a sentence."""
    return without_thinking(reply, spares_mentions=True)


def marked_answers(text: str) -> list[str]:
    r"""What follows each of `####`, `\boxed{` and "the answer is", the last one first."""
    found = []
    for marker in reversed(list(_MARKER.finditer(text))[-_MOST_MARKERS:]):
        rest = text[marker.end() :]
        if marker["boxed"]:
            span = _TEXT.sub(r"\1", _boxes(rest))
            if _JOINED.search(text, max(0, marker.start() - 300), marker.start()):
                continue  # it belongs to the box before it
        else:
            unlisted = re.sub(r"\n[ \t]*[-\u2022] ", "\n", rest.partition("</answer>")[0])
            lines = (line.strip("* \t:") for line in unlisted.splitlines())
            span = next((line for line in lines if line not in {"", "$$", "\\["}), "")
        if span.strip():
            found.append(span.strip())
    return found


def fenced_blocks(text: str) -> list[tuple[str, str]]:
    """Each fenced block's language, in lower case, and its code."""
    return [((a or b).lower(), code) for a, b, code in _FENCE.findall(text) if code.strip()]


def _boxes(text: str) -> str:
    """What a box holds, along with those that "and", "or" or a comma joins to it."""
    parts = [_until_closing_brace(text)]
    while len(parts) < _MOST_MARKERS and (more := _NEXT_BOX.match(text, len(parts[-1]))):
        text = text[more.end() :]
        parts.append(_until_closing_brace(text))
    return ", ".join(parts)


def _until_closing_brace(text: str) -> str:
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()]
    return ""
