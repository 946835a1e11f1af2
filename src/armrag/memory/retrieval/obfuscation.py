"""Hide what a question is about, so that a search goes by how it is put (Melz 2023).

Nouns become nonsense words and names become rare names, each always the same. Numbers stay.
"""

import re
from collections.abc import Collection, Iterator
from itertools import cycle

_TOKEN = re.compile(r"[^\W\d_]+|\d+|\S")
_NONSENSE = "blorp snarf wug frell glim trabe zib quosh morp dax plink vorn skell yim gorf thurb"
_RARE_NAMES = "Ysolde Tancred Oriel Zebulon Eudora Leofric Ximena Cosimo Ragnhild Peregrine"
_BEFORE_NOUNS = frozenset(
    """a an the his her their its my our your each every per of some many much more fewer less all
    both another other any several those these s one two three four five six seven eight nine ten
    eleven twelve twenty dozen hundred thousand""".split()  # noqa: SIM905
)
_NEVER_NOUNS = _BEFORE_NOUNS | frozenset(
    """i he she it we they you him them us me who what which when where why how that this there
    and or but if so then than as because while since after before until to from in on at by for
    with without into over under between among about off out up down during through not no only
    also now again still just is are was were be been being am has have had having do does did
    will would can could should must may might get gets got make makes made take takes took give
    gives gave buy buys bought sell sells sold pay pays paid spend spends spent cost costs need
    needs want wants eat eats ate come comes came go goes went lose loses lost leave leaves left
    earn earns use uses find calculate compute list show write given half twice double triple
    times third thirds quarter quarters fourth fifth first second last next same equal percent
    total sum difference product ratio average number amount rest remaining altogether together
    combined discount price rate most least largest smallest highest lowest older younger
    additional extra new old long far""".split()  # noqa: SIM905
)
_LONGEST_PHRASE = 3


def obfuscated(text: str, words: Collection[str] | None = None) -> str:
    """The text with those nouns and names replaced, or else those that English grammar suggests."""
    given = list(_likely_nouns(text) if words is None else words)
    chosen, named = set(map(_stem, given)), {word.casefold() for word in given}
    stand_ins: dict[str, str] = {}
    supplies = {False: cycle(_NONSENSE.split()), True: cycle(_RARE_NAMES.split())}
    tokens = (token for token in _TOKEN.findall(text) if token not in _NEVER_NOUNS)
    in_lower_case = {_stem(token) for token in tokens if token.islower()}

    def replaced(match: re.Match[str]) -> str:
        is_spared = match[0].casefold() in _NEVER_NOUNS - named or not match[0].isalpha()
        if (stem := _stem(match[0])) not in chosen or is_spared:
            return match[0]
        is_name = match[0][0].isupper() and stem not in in_lower_case
        if stem not in stand_ins:
            stand_ins[stem] = next(supplies[is_name])
        return stand_ins[stem] + "s" * (not is_name and bool(re.search("[^s]s$", match[0])))

    return _TOKEN.sub(replaced, text)


def _likely_nouns(text: str) -> Iterator[str]:
    """Whatever has a capital, or follows a number, an article or the like."""
    room = 0
    for token in _TOKEN.findall(text):
        word = token.lower()
        is_verb = word.endswith(("ed", "ly")) and len(word) > 4
        if word in _BEFORE_NOUNS or word.isdecimal():
            room = _LONGEST_PHRASE
        elif word in _NEVER_NOUNS or len(word) < 2 or (is_verb and not token.istitle()):
            room = 0
        elif room or token[0].isupper():
            yield token
            room = 0 if word.endswith("s") else max(0, room - 1)


def _stem(word: str) -> str:
    return re.sub(r"(?<=..)(?:ies|es|[sey])$", "", word.casefold())
