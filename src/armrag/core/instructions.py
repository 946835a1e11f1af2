"""Tell whether two requests were made under the same instructions.

A date, an id or a person's name in them changes from one request to the next, and the task does
not. Any other difference counts, since "into French" and "into German" differ by one word too.
"""

import re

from armrag.core.records import digest

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_MOMENT = re.compile(
    r"\b(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:T(?=\d))?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)\b"
    rf"|{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}})?|{_MONTH} (?:\d{{4}}|(?:the )?{_DAY}(?:,? \d{{4}})?)"
    r"|\d\d?\. \w{3,9} \d{4}|(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
    r"|(?:mon|tue|wed|thu|fri|sat|sun)(?=,? (?:\d|\w{3} \d))|\d\d? ?[ap]m\b)"
    r"|\d{4}\u5e74\d\d?\u6708\d\d?\u65e5"
    r"|(?<!\d)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b)?"
    r"(?:Z| ?[+-]\d\d:?\d\d| (?-i:[A-Z]{3,4})\b)?",
    re.IGNORECASE,
)
_ID = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\b(?=[a-f-]{0,40}\d)[\da-f-]{16,}\b|\b1\d{9,12}\b"
    r"|(?<=id)\b[\"']? ?(?:is|[:=#])? ?[\"']?(?=[a-z_-]{0,20}\d)[\w-]+",
    re.IGNORECASE,
)
_PERSON = (
    r"(?:user|customer|client|caller|member|guest|patient|student|employee|colleague|agent"
    r"|assistant|operator|person|sender|recipient|author)"
)
_WORD = r"(?-i:[^\W\da-z_])(?:[\w-]|['\u2019](?!s\b)){0,40}+"
_NAME = rf"(?:(?:mr|mrs|ms|dr|prof)\.? )?{_WORD}(?: (?:(?:van|von|de|der|al|bin) )*{_WORD}){{0,3}}"
_INTRODUCED = re.compile(
    rf"\b(?:{_PERSON}(?: is|,| as)?|name is|named|called|you are|you're|i am|i'm|hello|hi|dear"
    r"|help(?:ing)?|assist(?:ing)?|serv(?:e|ing)|greet|address|on behalf of|translat\w+ for"
    r"|(?:talk|speak|chat|writ|repl)\w{0,5} (?:to|with)|(?:logged|signed) in as"
    rf"|sign(?: \w+){{0,2}} as|(?:{_PERSON}|working) (?:for|of|to)) (?P<name>{_NAME})"
    rf"|\b(?:{_PERSON}|(?:user|first|last|full|{_PERSON})?[ _]?name)[\"']? ?[:=] ?[\"']?"
    rf"(?P<field>{_NAME}|[\w.-]+)"
    rf"|\b(?P<subject>{_NAME})(?= is (?:the|your|a|our) {_PERSON}\b)"
    rf"|(?<=\w )(?P<owner>{_NAME})(?=['\u2019]s\b)",
    re.IGNORECASE,
)
_NOT_A_NAME = re.compile(r"(?:\w{2,}(?:ish|ese|ench|utch|erman|ssian|alian|abic|rean)|[A-Z]{2,})\b")
"""A language or an acronym, as in "You are French" and "You are SQL Helper"."""


def instructions_key(text: str) -> str:
    """Equal for instructions that set the same task, and empty for none."""
    text = _ID.sub(" ", _MOMENT.sub(" ", re.sub(r"[ \t]+", " ", text)))
    names = {
        word
        for found in _INTRODUCED.finditer(text)
        for word in re.findall(r"\w+", found[found.lastgroup or 0])
        if not _NOT_A_NAME.match(word)
    }
    words = [word.casefold() for word in re.findall(r"\w+|[<>=%$+*/]", text) if word not in names]
    return digest(words) if words else ""
