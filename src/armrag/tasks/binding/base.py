"""The shape of a binder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

from armrag.core.records import Problem
from armrag.tasks.binding.pieces import MONTH, NUMBER, Piece


class Mention(NamedTuple):
    """Some characters of a question that name a value."""

    start: int
    end: int
    readings: Mapping[str, str]
    """The value as it is written, for each kind of slot that it can fill."""
    is_exact: bool = True

    @property
    def number(self) -> str | None:
        """Its digits, if it is a number or a month."""
        return self.readings.get(NUMBER) or self.readings.get(MONTH)


class Result(NamedTuple):
    """What came of running a filled template."""

    ballot: Hashable | None
    """Equal where two agree. None where agreement would be no surprise, as on a bare 1."""
    is_odd: bool = False
    """It is unlike what verified solutions give: no rows, say, or half a person."""
    is_unknown: bool = False
    """It asks for a value that the data does not hold."""


class Binder(ABC):
    """All that reuse needs to know about one kind of work."""

    name: str
    version: str = ""
    """Changes whenever solutions must be read again, as with a database's schema."""
    is_strict: bool = False
    """Any word may be a condition, so a question must hold none that the memory has not met."""
    can_nest: bool = False

    @abstractmethod
    def read(self, solved: Problem) -> Piece | None:
        """A problem's rationale as a tree, if it can be one."""

    @abstractmethod
    def write(self, tree: Piece, like: str) -> str:
        """A reply, in the form that a stored one has."""

    def mentions(
        self, question: str, kinds: Collection[str], is_plain: Callable[[str], bool]
    ) -> Iterator[Mention]:
        """The names of those kinds in a question. A word that `is_plain` is no misspelling."""
        return iter(())

    def yields(self, tree: Piece, kinds: Collection[str]) -> list[str]:
        """Those kinds of slot that a solution's result could fill."""
        return []

    def nested(self, outer: Piece, name: str, inner: Piece) -> Piece | None:
        """A solution with another's result wherever it has a name, if that can be written."""
        return None

    def stamps(self, tree: Piece | None = None) -> list[str]:
        """A digest of each thing that a solution depends on, or that any may."""
        return []

    def run(self, tree: Piece) -> Result | None:
        """None if it fails."""
        return Result(tree.key)
