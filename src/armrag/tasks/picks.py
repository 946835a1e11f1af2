"""Which option a sentence picks, among the letters that it names and those that it rules out."""

import re

# Latin letters only, since Chinese and Japanese put no space round an option's letter.
_JOINED = r"A-Za-z\u00c0-\u024f\d"
_LETTER = (
    r"(?:(?i:option|choice|letter)s? )?"
    rf"(?:[(\[][A-Za-z][)\]]|(?<![{_JOINED}(\u00b0'-])(?<![A-Z]\.)"
    r"(?!I )(?!A (?!(?:is|was|or|and|nor|because|since|as|ist|est|remains)\b)[a-z])"
    rf"[A-Z](?![{_JOINED}'+#-]|\.[A-Z])\)?)"
)
_OR = (
    r"(?:/| ?& ?|[\u6216\u548c\u3001]"
    r"|,? (?:or|and|nor|oder|und|ou|et|o|y) (?:maybe |perhaps |possibly )?)"
)
_GROUP = re.compile(
    rf"{_LETTER}(?:(?:, ?{_LETTER}){{0,9}}(?:{_OR}{_LETTER}){{1,9}}"
    rf"|(?:, ?{_LETTER}){{1,9}}(?! \w))?"
)
_IS_LABELLED = re.compile(r"[()\[\]]|option|choice|letter", re.IGNORECASE)
_RULED_OUT_BEFORE = re.compile(
    r"(?:(?:\b(?:not|never|cannot|neither|nor|nicht|pas|non?|n\u00e3o|\u043d\u0435)|n['\u2019]t)"
    r"(?: (?:be|choose|pick|select|say|go with|think it(?:'s| is)|es|\u00e8|\u00e9|la))*"
    r"|\brul(?:e|es|ed|ing) out|\b(?:eliminat|exclud|reject|discard|dismiss)\w*"
    r"|\b(?:rather than|instead of|other than|except|unlike|(?:anything|all) but|over"
    r"|(?:if|whether) it is)"
    r"|\b(?:wrong|incorrect|false|falsch|faux)(?: \w+)?(?: is)?"
    r"|\u4e0d\u662f|\u4e0d\u9009|\u6392\u9664):? ?\Z",
    re.IGNORECASE,
)
_RULED_OUT_AFTER = re.compile(
    r"\)?(?: (?:is|are|was|were|seems?|must be|can be|would be)(?: (?:clearly|also|both|all))?"
    r" (?:wrong|incorrect|false|not|out|ruled out|eliminated|excluded|unlikely|impossible|tempting)"
    r"| (?:isn't|aren't|can't|cannot|doesn't|does not|fails|ist (?:falsch|nicht))|\? No)\b",
    re.IGNORECASE,
)
_CUE_BEFORE = re.compile(
    r"(?:\b(?:is|be|it's|leav(?:es?|ing)(?: only| us with)?|left with|choose|pick|select|say|think"
    r"|go(?:ing)? (?:with|for)|so|thus|therefore|hence|but|probably|clearly|definitely"
    r"|ist|lautet|est|es|\u00e8|\u00e9|la|letra)[,:]?"
    r"|[:\u2192\u662f\u4e3a\u70ba\u9009\u306f\uc740]|=>|->|\u7b54\u6848)\s{0,3}\Z",
    re.IGNORECASE,
)
_CUE_AFTER = re.compile(
    r" (?:remains|is left|is (?:the|my) (?:answer|choice)|is (?:the )?(?:right|correct|best)"
    r"|ist richtig|est correcte?|es correcta)\b",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(?i:wait|actually|sorry|I meant?|on second thoughts?|correction)\b[,.:! ]{1,4}"
    r"(?i:no[,.] )?(?i:it(?:'s| is| must be) |make that )?(?i:option )?\(?([A-Z])\)?[.!]?\Z"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n|\u3002")
_LONGEST_SPAN = 4000
_NEARBY = 60


def corrected(span: str) -> str | None:
    """The letter that a closing "no, wait" changes the answer to."""
    found = _CORRECTION.search(span[-_NEARBY:])
    return found[1] if found else None


def is_rejected(span: str, end: int) -> bool:
    """Whether the words after a letter rule it out."""
    return bool(_RULED_OUT_AFTER.match(span, end))


def picked(span: str, *, needs_cue: bool) -> str | None:
    """The one letter that the text puts forward, or else the one that its last sentence does."""
    span = span[-_LONGEST_SPAN:].strip("\u3002")
    last = _SENTENCE_END.split(span)[-1]
    for letters in (_put_forward(span, needs_cue), _put_forward(last, needs_cue=True)):
        if len(letters) == 1:
            return letters.pop()
    return None


def _put_forward(text: str, needs_cue: bool) -> set[str]:
    """A bare letter needs words that choose it, or "vitamin C" would pick C."""
    letters: set[str] = set()
    for group in _GROUP.finditer(text):
        before = text[max(0, group.start() - _NEARBY) : group.start()]
        named = {letter.upper() for letter in re.findall(r"\b(?![oy] )[A-Za-z]\b", group[0], re.A)}
        if _RULED_OUT_BEFORE.search(before) or is_rejected(text, group.end()):
            letters -= named
        elif (
            _CUE_BEFORE.search(before)
            or _CUE_AFTER.match(text, group.end())
            or (_IS_LABELLED.search(group[0]) and not needs_cue)
        ):
            letters |= named
    return letters
