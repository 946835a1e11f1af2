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
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = (
    r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|\w{3,7}tag|mittwoch"
    r"|\w{3,6}di|dimanche|lunes|martes|mi.rcoles|jueves|viernes|s.bado|domingo)\b"
)
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)\b"
    rf"|{_DAY} (?:de )?[^\W\d]{{3,10}}\.?,? (?:de )?(?:19|20)\d\d\b|{_DAY} (?:of )?{_MONTH}"
    rf"(?:,? \d{{4}})?|{_MONTH} (?:\d{{4}}|(?:the )?{_DAY}(?:,? \d{{4}})?)"
    r"|\d{4}\u5e74\d\d?\u6708\d\d?\u65e5)"
)
_TIME = (
    r"(?:\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b)?|\d\d? ?[ap]m\b)"
    r"(?:Z| ?[+-]\d\d:?\d\d| (?-i:[A-Z]{3,4})\b)?"
)
# A time or a weekday alone may be a fact, such as when a shop shuts, unless it is said to be now.
_MOMENT = re.compile(
    rf"(?<![A-Za-z\d])(?:{_WEEKDAY},? (?:the )?)?(?:{_TIME},? (?:on )?)?{_DATE}"
    rf"(?:(?:T|,? (?:at )?){_TIME}(?: \d{{4}}\b)?)?"
    rf"|\b(?P<now>(?:now|today|time|it)(?: is(?: now| currently)?|'s|:)) "
    rf"(?:{_WEEKDAY}(?:,? {_TIME})?|{_TIME})(?!,? (?:on |the )?(?:{_DATE}|{_TIME}))",
    re.IGNORECASE,
)
_ID = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\b(?=[a-f-]{0,40}\d)[\da-f-]{16,}\b"
    r"|\b1\d{9,12}\b|(?<=[\W_]id)\b[\"']? ?(?:is|[:=#])? ?[\"']?(?=[a-z_-]{0,20}\d)[\w-]+",
    re.IGNORECASE,
)
_PERSON = (
    r"(?:user|customer|client|caller|member|guest|patient|student|employee|colleague|agent"
    r"|assistant|operator|person|sender|recipient|author)"
)
_WORD = r"(?-i:[^\W\da-z_])(?:[\w-]|['\u2019](?!s\b)){0,40}+"
_NAME = rf"(?:(?:mr|mrs|ms|dr|prof)\.? )?{_WORD}(?: (?:(?:van|von|de|der|al|bin) )*{_WORD}){{0,3}}+"
_PHRASE_END = r"(?! (?!and|at|from|in|into|on|to|today|who|with)\w)"
"""Before a noun, as in "You are Acme support", a capitalised word is no person."""
_INTRODUCED = re.compile(
    rf"\b(?:{_PERSON}(?: is|,| as| named| called| for| of| to)?|you are|you're|i am|i'm|hello|hi"
    r"|dear|help(?:ing)?|assist(?:ing)?|serv(?:e|ing)|greet|address|on behalf of"
    r"|(?:translat|work)\w* for|(?:talk|speak|chat)\w* (?:to|with)|(?:writ|repl)\w* to"
    rf"|(?:logged|signed) in as|sign(?: \w+){{0,2}} as) (?P<name>{_NAME}){_PHRASE_END}"
    rf"|\b(?:(?:{_PERSON}(?:['\u2019]s)?|your|my|their|first|last|full)[ _]?name(?: is |\W{{1,4}})"
    rf"|(?:{_PERSON}|(?<!\w )name)[\"']? ?[:=] ?[\"']?)(?P<field>{_NAME}|[\w-]+)"
    rf"|\b(?P<subject>{_NAME})(?= is (?:the|your|a|our) {_PERSON}\b)"
    rf"|\b(?P<owner>{_WORD})(?=['\u2019]s (?:question|request|message|account|(?:\w+ )?{_PERSON}))",
    re.IGNORECASE,
)
_WORD_OR_SIGN = re.compile(r"\w+|[<>=%$+*/#]")
_NOT_A_NAME = re.compile(
    r"[A-Z]{2,}|Arabic|Bengali|Chinese|Czech|Danish|Dutch|English|Finnish|French|German|Greek"
    r"|Hebrew|Hindi|Hungarian|Indonesian|Italian|Japanese|Korean|Norwegian|Persian|Polish"
    r"|Portuguese|Romanian|Russian|Spanish|Swedish|Thai|Turkish|Ukrainian|Urdu|Vietnamese"
)


def instructions_key(text: str) -> str:
    """Equal for instructions that set the same task, and empty for none."""
    words = _lasting_words(text)
    return digest(words) if words else ""


def has_particulars(text: str) -> bool:
    """Whether they give a date, an id or a name, which their key leaves out."""
    return len(_lasting_words(text)) != len(_WORD_OR_SIGN.findall(text))


def _lasting_words(text: str) -> list[str]:
    text = _MOMENT.sub(lambda found: f"{found['now'] or ''} ", re.sub(r"[ \t]+", " ", text))
    text = _ID.sub(" ", text)
    names = {
        word
        for found in _INTRODUCED.finditer(text)
        for word in re.findall(r"\w+", found[found.lastgroup or 0])
        if not _NOT_A_NAME.fullmatch(word)
    }
    return [word.casefold() for word in _WORD_OR_SIGN.findall(text) if word not in names]
