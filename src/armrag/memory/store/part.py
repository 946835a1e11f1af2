"""What the parts of a store have in common."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from armrag.memory.store.collection import Store

GIVEN = "collection = ? AND id IN ?"


class Part:
    """It keeps one kind of thing, in one collection, as one owner sees it."""

    def __init__(self, store: "Store") -> None:
        self._store, self._database, self._read = store, store.database, store.database.rows
        self._collection, self._owner, self._indexes = store.collection, store.owner, store.indexes

    @property
    def _shown(self) -> list[str]:
        """The owners whose entries a search may find."""
        return [*{"", self._owner}]

    def _within(self, *, to_change: bool = False) -> tuple[str, list[object]]:
        """A clause, and its values, for the entries that this owner can reach by id."""
        owners = [self._owner] if to_change else self._shown
        return ("+owner IN ?", [owners]) if self._owner else ("1 = 1", [])
