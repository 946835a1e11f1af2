"""Tell a model's thinking from its reply, in each of the ways that models mark it."""

import re
from collections.abc import Iterator

_NAME = (
    r"(?:\w{1,20}:)?(?:think|thinking|thoughts?|reasoning|(?:reasoning_)?scratch_?pad"
    r"|(?:inner|internal)[_-](?:monologue|thoughts?)|(?:thought|thinking)[_-]process"
    r"|chain[_-]of[_-]thought)"
)
_TURN = r"(?:<\|end\|>\s{0,9})?(?:<\|(?:start|begin)\|>assistant ?)?"
_OPENINGS = (
    rf"<(?P<opened>{_NAME})(?: [^<>\n]{{0,200}}(?<!/))? ?>",
    r"(?<![\w\])])\[think\]",
    r"\u25c1think\u25b7",
    r"<\|(?:begin_of_thought|start_thinking|think|thinking|inner_prefix)\|>",
    rf"{_TURN}<\|channel\|?>\s?(?:analysis|commentary|thought)",
    r"<unused94>",
    r"<details type=\"reasoning\"",
    r"\A(?:Here is my thought process|Here are my reasoning steps):"
    r"(?=(?s:.*)(?:Here is my response:|\[BEGIN FINAL RESPONSE\]))",
    r"\A(?-i:analysis(?=(?s:.*)assistantfinal))",  # gpt-oss, without its special tokens
)
_CLOSINGS = (
    rf"</(?P<closed>{_NAME}) ?>",
    r"\[/think\]",
    r"\u25c1/think\u25b7",
    r"<\|(?:end_of_thought|end_thinking|/think|/thinking|inner_suffix)\|>",
    rf"{_TURN}(?:<\|channel\|>\s?final[^\n]{{0,40}}?<\|message\|>|<\|content\|>)",
    r"<channel\|>|<unused95>|\[BEGIN FINAL RESPONSE\]|(?-i:assistantfinal)",
)
# These end thinking that has begun, and otherwise are ordinary text.
_ENDINGS = r"</details>|Here is my response:|<\|end\|>"
_MARK = re.compile(
    r"(?=<[\w/|]|[\[\u25c1]|Here |analysis|assistant)"  # to pass quickly over ordinary text
    rf"(?:(?P<opening>{'|'.join(_OPENINGS)})|(?P<closing>{'|'.join(_CLOSINGS)})|{_ENDINGS})",
    re.I,
)
# Users also ask for these as parts of an answer, so they count only before the reply proper.
_PREAMBLE = re.compile(r"\A<(analysis|reflection|reason|plan)>.*?</\1>\s*(?=\S)", re.I | re.S)
_WRAPPER = re.compile(
    r"\A(?:<\|(?:begin_of_solution|start_response|start_text)\|>)"
    r"|(?:<\|(?:end_of_solution|end_response|end_text|return|end)\|>"
    r"|\[END FINAL RESPONSE\](?:\s?<\|end\|>)?)\Z",
    re.IGNORECASE,
)
_ELEMENT = re.compile(r"\A<(response|output)>(.*)</\1>\Z", re.DOTALL)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_NEW_SENTENCE = re.compile(r"(?:\A|[\n.!?;>}`\u3002])[ \t]*\Z")
_NEW_TEXT = re.compile(r" ?[\r\nA-Z\d]")


def without_thinking(reply: str, *, spares_mentions: bool) -> str:
    """A reply's own text. With `spares_mentions`, a tag within a sentence is part of that text."""
    reply = reply.strip()
    text = "".join(reply[start:end] for start, end in _spoken(reply, spares_mentions)).strip()
    text = _PREAMBLE.sub("", text)
    return text if text == reply else _ELEMENT.sub(r"\2", _WRAPPER.sub("", text)).strip()


def _spoken(reply: str, spares_mentions: bool) -> list[tuple[int, int]]:
    """Where each stretch outside the thinking starts and ends."""
    marks = list(_MARK.finditer(reply))
    if not marks:
        return [(0, len(reply))]
    masked = _CODE.sub(lambda code: "`" * len(code[0]), reply)
    last = {_name(mark): mark.start() for mark in marks if not mark["opening"]}
    kept: list[tuple[int, int]] = []
    start, mentioned, left = 0, set(), iter(marks)
    for mark in left:
        is_code = masked[mark.start()] == "`"
        is_prose = spares_mentions and _is_within_a_sentence(mark)
        begins_text = _NEW_TEXT.match(reply, mark.end())
        if mark["opening"]:
            is_matched = last.get(_name(mark), -1) > mark.start()
            if is_code or (is_prose and not (is_matched and begins_text)):
                mentioned.add((_name(mark), is_code))
            else:
                kept.append((start, mark.start()))
                start = _end(mark, left, is_matched=is_matched)
        elif mark["closing"]:
            is_mention = (_name(mark), is_code) in mentioned
            if not is_mention and (begins_text or not (is_code or is_prose)):
                kept, start = [], mark.end()  # the chat template wrote the opening tag
    return [*kept, (start, len(reply))]


def _end(opening: re.Match[str], later: Iterator[re.Match[str]], *, is_matched: bool) -> int:
    """Where thinking ends: at its own closing tag, or at any if it has none."""
    for mark in later:
        if not mark["opening"] and (
            _name(mark) == _name(opening) if is_matched else mark["closing"]
        ):
            return mark.end()
    return len(opening.string)


def _name(mark: re.Match[str]) -> str:
    return (mark["opened"] or mark["closed"] or "").lower()


def _is_within_a_sentence(mark: re.Match[str]) -> bool:
    before = mark.string[max(0, mark.start() - 40) : mark.start()]
    return before.endswith((" ", '"', "'", "(")) and not _NEW_SENTENCE.search(before)
