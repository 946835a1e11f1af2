"""Read the unit that stands beside a number. Nothing is converted."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

# Commas part units, and the first spelling names one. A spelling may stand for several.
_SPELLINGS = {
    "length": "mile mi, yard yd, foot feet ft, inch in, light-year",
    "area": "acre, hectare ha",
    "volume": "gallon gal, quart qt, pint, cup, tablespoon tbsp, teaspoon tsp",
    "mass": "pound lb, ounce oz, ton tonne, kilogram kilo",
    "time": "second sec, minute min, hour hr h, day, week wk, month mo, year yr, decade, "
    "century centuries",
    "money": "usd dollar $ buck, cad dollar $, aud dollar $, eur euro \u20ac, gbp pound \u00a3, "
    "jpy yen \u00a5, cny yuan rmb \u00a5, inr rupee rs \u20b9, chf franc, peso, "
    "cent \u00a2 penny pennies pence",
    "temperature": "celsius centigrade degree deg \u00b0 C, fahrenheit degree deg \u00b0 F, "
    "kelvin K",
    "angle": "angle degree deg \u00b0, radian rad",
    "energy": "calorie cal, kilocalorie kcal calorie",
    "pressure": "bar, atmosphere atm, psi, mmhg",
    "share": "percent %",
}
_METRIC = {
    "length": "metre meter m", "volume": "litre liter L l", "mass": "gram gramme g",
    "time": "second s", "energy": "joule J, watt-hour Wh, electronvolt eV", "force": "newton N",
    "power": "watt W", "pressure": "pascal Pa", "voltage": "volt V", "current": "ampere amp A",
    "resistance": "ohm \u03a9", "frequency": "hertz Hz", "amount": "mole mol",
    "data": "byte B, bit bit",
}  # fmt: skip
_PREFIXES = {
    "": "", "tera": "T", "giga": "G", "mega": "M", "kilo": "k", "deci": "d", "centi": "c",
    "milli": "m", "micro": "\u03bc", "nano": "n",
}  # fmt: skip
_SHORT = {"mph": "mi/h", "kph": "km/h", "kmph": "km/h", "kmh": "km/h", "cc": "cm^3"}
_WORDS = frozenset({"has", "ins", "as", "pas"})  # not plurals of symbols
_POWERS = {"square": 2, "sq": 2, "squared": 2, "cubic": 3, "cu": 3, "cubed": 3}
_TERM = (
    r"(?:(square|sq|cubic|cu)(?:\.? |\.|(?=k?m\b|ft\b)))?"
    r"(?:(?:\u00b0|deg(?:rees?)?) ?(?=[CFK]\b|cel|cent|fahr|kel))?"
    r"(watt-hours?|light-years?|[^\W\d_]{1,20}|[\u00b0\u20ac\u00a3\u00a5\u20b9\u00a2])"
    r"(?: ?\^([23])|([23])\b| (squared|cubed))?"
)
_FIRST = re.compile(rf"\$?[ -]?{_TERM}", re.IGNORECASE)
_PER = re.compile(rf"(?: ?/ ?| per | an? | each | every ){_TERM}", re.IGNORECASE)
_ABBREVIATION = re.compile(rf"\A ?({'|'.join(_SHORT)})\b", re.IGNORECASE)
_PREPOSITION = re.compile(r" in [\w$]", re.IGNORECASE)

_Meanings = frozenset[tuple[str, str, int]]
"""Each thing that a spelling may mean: what is measured, in which unit, and to which power."""


@dataclass(frozen=True)
class Unit:
    """A unit, and what it is per if it is a rate."""

    meanings: _Meanings
    per: _Meanings = frozenset()
    length: int = 0
    """How many characters it takes after its number."""

    def differs_from(self, other: "Unit") -> bool:
        """Whether the two cannot be the same. "5 km a day" may answer "5 km", but no speed does."""
        if self.per and other.per:
            return not (self.meanings & other.meanings and self.per & other.per)
        return not self.meanings & other.meanings or _is_speed(self) or _is_speed(other)

    def continues(self, other: "Unit") -> bool:
        """Whether the two can be parts of one amount, as minutes and hours can."""
        is_rate = bool(self.per or other.per)
        return bool(_measures(self) & _measures(other)) and self.differs_from(other) and not is_rate


def _measures(unit: Unit) -> set[str]:
    return {measure for measure, _, _ in unit.meanings}


def _is_speed(unit: Unit) -> bool:
    is_brief = any(name in {"hour", "second"} for _, name, _ in unit.per)
    return is_brief and "length" in _measures(unit)


def differ(a: Unit | None, b: Unit | None) -> bool:
    """Whether both units are stated, and are not the same."""
    return bool(a and b and a.differs_from(b))


def read_unit(after: str, sign: str = "") -> Unit | None:
    """The unit that opens the text after a number, or else that of the number's sign, such as $."""
    text = _ABBREVIATION.sub(lambda short: _SHORT[short[1].lower()], after)
    first = None if _PREPOSITION.match(text) else _FIRST.match(text)
    if first and (meanings := _meanings(first)):
        end = first.end()
    else:
        # In "$18$", the signs are LaTeX's.
        named = () if after.startswith("$") else _named(sign.strip(". "))
        meanings, end = frozenset((*unit, 1) for unit in named), 0
    rate = _PER.match(text, end)
    if rate and (per := _meanings(rate)):
        end = rate.end()
    else:
        per = frozenset()
    return Unit(meanings, per, end + len(after) - len(text)) if meanings else None


def _meanings(term: re.Match[str]) -> _Meanings:
    before, spelling, raised, digit, after = term.groups()
    power = int(raised or digit or _POWERS.get((before or after or "").lower(), 1))
    units = {(*unit, power) for unit in _named(spelling)}
    millilitre = {("volume", "millilitre", 1)} if ("length", "centimetre", 3) in units else set()
    return frozenset(units | millilitre)


@lru_cache(256)
def _named(spelling: str) -> set[tuple[str, str]]:
    """Case tells mW from MW, and is otherwise ignored, as is a plural."""
    table, lower = _table(), spelling.lower()
    if spelling in table or len(spelling) < 2 or lower in _WORDS:
        return table.get(spelling, set())
    forms = {lower, *(lower.removesuffix(end) for end in ("s", "es") if len(lower) > 2)}
    return set().union(*(units for key, units in table.items() if key.lower() in forms and key[1:]))


@cache
def _table() -> dict[str, set[tuple[str, str]]]:
    table: dict[str, set[tuple[str, str]]] = {}
    for measure, units in _SPELLINGS.items():
        for spellings in map(str.split, units.split(", ")):
            for spelling in spellings:
                table.setdefault(spelling, set()).add((measure, spellings[0]))
    for measure, units in _METRIC.items():
        for spellings in map(str.split, units.split(", ")):
            for word, symbol in _PREFIXES.items():
                for spelling in spellings:
                    is_symbol = len(spelling) <= 2 or spelling == "mol"
                    prefixed = (symbol if is_symbol else word) + spelling
                    table.setdefault(prefixed, set()).add((measure, word + spellings[0]))
    return table
