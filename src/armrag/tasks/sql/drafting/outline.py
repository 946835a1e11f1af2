"""Guess what each column of a schema is for, and how a person would speak of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from armrag.tasks.binding.words import uncamelled
from armrag.tasks.sql.database import Table
from armrag.tasks.sql.posing import privacy
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.tables import bare, parts
from armrag.tasks.sql.values import Column, Values

_NUMBER = re.compile(r"(?i)int(?!erval)(?<!point)|real|floa|doub|numeric|decimal|money")
_TIME = re.compile(r"(?i)date|timestamp")
_NAMES_A_TIME = re.compile(r"\b(?:date|at|on)\Z")
_NAMES_A_KEY = re.compile(r"id\Z(?<!paid)|\b(?:key|code|no|number|zip|phone|ssn|lat\w*|lon\w*)\Z")
_NAMES_A_GRADE = re.compile(
    r"\A(?:is|has)\b|\b(?:year|month|day|tier|level|status|type|kind|channel|class|flag|rank)\Z"
)
_NAMES_A_LABEL = re.compile(r"(?:name|title|label)\Z")
_UNIT = re.compile(r"(?<!\bin)(?<!\bof) (?:cents|usd|eur|kg|km|cm|ms|seconds|minutes|bytes)\Z")
_NAME = r"""(?:"[^"]*"|`[^`]*`|[^\s(),"`])+"""
_LINK = re.compile(rf"FOREIGN KEY \(({_NAME})\) REFERENCES ({_NAME})(?:\(({_NAME})\))?(?= |\Z)")


def spoken(name: str) -> str:
    """As in "unit price" for "UnitPrice"."""
    split = uncamelled(parts(name)[-1])
    return " ".join(re.findall(r"[^\W_]+", split)).lower() or name


class Subject:
    """A table, with its columns by their use. Those that hold secrets have none."""

    def __init__(self, table: Table, values: Values) -> None:
        self.name, self._values = table.name, values
        words = spoken(table.name)
        self.one = re.sub(r"(?<=ss)es\Z|(?<=x|h)es\Z|(?<![su])s\Z", "", re.sub("ies$", "y", words))
        ending = "es" if re.search(r"(?:s|x|[cs]h)\Z", words) else "s"
        self.many = words if self.one != words else re.sub("(?<![aeiou])ys$", "ies", words + ending)
        linked = {bare(found[1]) for key in table.keys if (found := _LINK.match(key))}
        self._kinds = {
            name: kind
            for name, kind in table.columns
            if bare(name) not in linked and not privacy.is_secret(name)
        }
        said = {name: spoken(name) for name in self._kinds}
        numbers = [name for name, kind in self._kinds.items() if _NUMBER.search(kind)]
        self.times = [
            name
            for name, kind in self._kinds.items()
            if _TIME.search(kind) or _NAMES_A_TIME.search(said[name])
        ]
        self.grades = [name for name in numbers if _NAMES_A_GRADE.search(said[name])]
        self.measures = [
            name
            for name in numbers
            if name not in (*self.grades, *self.times) and not _NAMES_A_KEY.search(said[name])
        ]
        self.key = next((n for n in numbers if said[n] in {"id", f"{self.one} id"}), "")
        labels = [n for n in said if n not in numbers and _NAMES_A_LABEL.search(said[n])]
        own = [n for n in labels if said[n].removeprefix(f"{self.one} ") in {"name", "title"}]
        self.label = next(iter(own or labels), self.key)

    @cached_property
    def categories(self) -> dict[str, list[str]]:
        """The only values that are taken from its rows."""
        columns = (Column(self.name, name) for name in self._kinds if name not in self.times)
        texts = (column for column in columns if column in self._values.columns.values())
        return {each.name: found for each in texts if (found := self._values.categories(each))}

    def said(self, column: str) -> str:
        """A column's name, without its table's before it."""
        return _UNIT.sub(r" in\g<0>", spoken(column).removeprefix(f"{self.one} "))


@dataclass(frozen=True)
class Link:
    """Each row of `child` belongs to a row of `parent`. The columns are qualified."""

    child: Subject
    parent: Subject
    own: str
    target: str


def links_of(name: str, schema: Schema, subjects: dict[str, Subject]) -> Iterator[Link]:
    """A table's keys of one column. Of two to one table, a question could mean either."""
    found = [match for key in schema.by_key[name].keys if (match := _LINK.match(key))]
    parents = [bare(match[2]) for match in found]
    for match, other in zip(found, parents, strict=True):
        if other == name or other not in subjects or parents.count(other) > 1:
            continue
        child, parent = subjects[name], subjects[other]
        if target := match[3] or schema.columns[other].get(bare(match[1])) or parent.key:
            yield Link(child, parent, f"{child.name}.{match[1]}", f"{parent.name}.{target}")
