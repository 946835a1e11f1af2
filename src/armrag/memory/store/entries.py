"""A collection's entries."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from armrag.core.entries import (
    EDITS,
    PASSAGE_CHANGED,
    QUOTES,
    Entry,
    Solution,
    solutions_in,
)
from armrag.core.errors import InputError
from armrag.core.records import Fingerprint, Kind, Status, Vectors
from armrag.core.terms import terms
from armrag.memory.store.database import Row, Session, count_change, create_collection
from armrag.memory.store.part import GIVEN, Part
from armrag.memory.store.rows import ENTRY, from_blob, from_row, marks, to_json, to_row
from armrag.memory.store.tags import TAGGED, tags_of, wanted_tags

PAGE = 500


class Entries(Part):
    """Solutions and passages, by id and in pages."""

    def add(self, entries: Sequence[Entry], vectors: Vectors, encoder: Fingerprint) -> int:
        """Store those entries that are new, all or none, and return their number."""
        name = self._collection
        if self._owner and any(entry.owner != self._owner for entry in entries):
            raise InputError(f"These entries are not {self._owner!r}'s. Leave out --owner.")
        with self._store.together() as db:
            create_collection(db, name)
            if (stored := self._store.fingerprint()) is None:
                self._store.set_fingerprint(db, encoder)
            elif not stored.matches(encoder):
                raise InputError(
                    f"Another process has just encoded this collection with {stored.name}, and "
                    f"this one uses {encoder.name}. Start it again."
                )
            seen, new = self.known([entry.id for entry in entries]), []
            for entry, vector in zip(entries, vectors, strict=True):
                if entry.id not in seen:
                    seen.add(entry.id)
                    new.append((entry, vector))
            if new:
                self._insert(db, new)
        return len(new)

    def replace_vectors(self, vectors: Mapping[str, Vectors], encoder: Fingerprint) -> bool:
        """Swap in another encoder's vectors, by id, and drop what was fitted to the old ones.

        Changes nothing unless all are given.
        """
        with self._store.together() as db:
            create_collection(db, self._collection)
            ids = db.rows("SELECT id FROM entries WHERE collection = ?", self._collection)
            if any(name not in vectors for (name,) in ids):
                return False
            for index in self._indexes.values():
                index.drop(db)
            db.run_many(
                "UPDATE entries SET vector = ? WHERE collection = ? AND id = ?",
                ((vector, self._collection, name) for name, vector in vectors.items()),
            )
            db.run("DELETE FROM fitted WHERE collection = ?", self._collection)
            self._store.set_fingerprint(db, encoder)
            count_change(db, self._collection, rewrite=True)
            self._store.note_growth(self._indexes)
        return True

    def known(self, ids: Sequence[str]) -> set[str]:
        """The ids of those of the entries that exist."""
        return {name for (name,) in self.given("id", ids)}

    def get(self, ids: Sequence[str]) -> list[Entry]:
        """Those of the entries that exist."""
        return list(map(from_row, self.given(ENTRY, ids)))

    def vectors(self, ids: Sequence[str]) -> dict[str, Vectors]:
        """The vectors of those of the entries that exist."""
        return {name: from_blob(blob) for name, blob in self.given("id, vector", ids)}

    def all(
        self, *, problem: str | None = None, source: str | None = None, by_id: bool = False
    ) -> Iterator[Entry]:
        """The owner's own, of any status, oldest first; or all that it can reach `by_id`."""
        narrowed = {k: v for k, v in (("problem", problem), ("source", source)) if v is not None}
        wanted = "".join(f"{column} = ? AND " for column in narrowed) or "+"
        whose, owners = self._within() if by_id else ("+owner = ?", [self._owner])
        query = (
            f"SELECT position, {ENTRY} FROM entries WHERE {wanted}collection = ? AND {whose} "
            f"AND position > ? ORDER BY position LIMIT {PAGE}"
        )
        after = 0
        while rows := self._read(query, *narrowed.values(), self._collection, *owners, after):
            yield from map(from_row, rows)
            after = rows[-1][0]

    def solutions(self, problem: str | None = None) -> list[Solution]:
        """The owner's own, of any status, oldest first: all, or those of one problem."""
        return solutions_in(self.all(problem=problem))

    def quoting(self, ids: Sequence[str]) -> list[str]:
        """The ids of the rationales, whoever's they are, that drew on any of those passages."""
        return self.linked(QUOTES, ids)

    def versions(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those entries, their first versions, and every edit of those by the same owner."""
        firsts = {(entry.first_version, entry.owner) for entry in entries}
        names = [name for name, _ in firsts]
        found = self.get([*names, *self.linked(EDITS, names)])
        return [entry for entry in found if (entry.first_version, entry.owner) in firsts]

    def newest(self, kind: Kind | None, status: Status, offset: int, limit: int) -> list[Entry]:
        """One page of the entries that the owner can reach by id."""
        whose, owners = self._within()
        query = (
            f"SELECT {ENTRY} FROM entries WHERE {'kind = ? AND ' if kind else '+'}collection = ? "
            f"AND {whose} AND status = ? ORDER BY position DESC LIMIT ? OFFSET ?"
        )
        values = (*filter(None, [kind]), self._collection, *owners, status, limit, offset)
        return list(map(from_row, self._read(query, *values)))

    def doubted(self, offset: int, limit: int) -> list[Entry]:
        """One page of the active entries that a person should look at, newest first."""
        whose, owners = self._within(to_change=True)
        query = (
            f"SELECT {ENTRY} FROM entries WHERE collection = ? AND doubt != '' AND {whose} "
            "AND status = 'active' ORDER BY position DESC LIMIT ? OFFSET ?"
        )
        return list(map(from_row, self._read(query, self._collection, *owners, limit, offset)))

    def passes(self, name: str, where: Mapping[str, object]) -> bool:
        """Whether an entry's metadata passes a filter."""
        query = (
            "SELECT 1 FROM entries JOIN tags USING (position) "
            "WHERE collection = ? AND id = ? AND tag IN ?"
        )
        tags = wanted_tags(self._collection, where)
        return all(self._read(query, self._collection, name, wanted) for wanted in tags)

    def has(self, kind: Kind) -> bool:
        """Whether a search could find any entry of that kind."""
        query = "SELECT 1 FROM entries WHERE collection = ? AND owner IN ? AND kind = ?"
        values = (self._collection, self._shown, kind)
        return bool(self._read(f"{query} AND status = 'active' LIMIT 1", *values))

    def counts(self) -> list[tuple[Kind, Status, str, int]]:
        """How many entries of each kind, status and origin the owner can reach by id."""
        whose, owners = self._within()
        query = (
            f"SELECT kind, status, origin, count(*) FROM entries WHERE collection = ? AND {whose} "
            "GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        )
        return self._read(query, self._collection, *owners)

    def set_status(self, ids: Sequence[str], status: Status, reason: str = "") -> None:
        """Retire or restore entries. What drew on a passage goes and returns with it.

        Any `reason` becomes their doubt, even if they have that status already.
        """
        whose, owners = self._within(to_change=True)
        chosen = f"{GIVEN} AND {whose} AND status != ?"
        values = (self._collection, [*ids], *owners, "" if reason else status)
        with self._store.together() as db:
            query = "SELECT id FROM entries WHERE +kind = 'passage' AND status != 'pending'"
            passages = [name for (name,) in db.rows(f"{query} AND {chosen}", *values)]
            statement = f"UPDATE entries SET status = ?, doubt = ? WHERE {chosen}"
            if db.run(statement, status, reason, *values):
                count_change(db, self._collection, rewrite=True)
            self.follow(passages)

    def set_doubt(self, ids: Sequence[str], doubt: str) -> None:
        """Say why a person should look at some active entries, or with no text, that none need."""
        whose, owners = self._within()
        with self._store.together() as db:
            statement = f"UPDATE entries SET doubt = ? WHERE {GIVEN} AND {whose} AND status = ?"
            db.run(statement, doubt, self._collection, [*ids], *owners, "active")

    def set_record(self, name: str, helped: int, hurt: int) -> None:
        """Set how often an entry has helped and hurt."""
        whose, owners = self._within()
        with self._store.together() as db:
            statement = f"UPDATE entries SET helped = ?, hurt = ? WHERE {GIVEN} AND {whose}"
            db.run(statement, helped, hurt, self._collection, [name], *owners)

    def set_metadata(self, metadata: Mapping[str, Mapping[str, Any]]) -> None:
        """Replace entries' metadata, by id."""
        with self._store.together() as db:
            ids = [name for (name,) in self.given("id", [*metadata], to_change=True)]
            self._untag(db, ids)
            db.run_many(
                "UPDATE entries SET metadata = ? WHERE collection = ? AND id = ?",
                ((to_json(dict(metadata[name])), self._collection, name) for name in ids),
            )
            self._tag(db, self.given(f"position, {TAGGED}", ids))
            count_change(db, self._collection, rewrite=False)

    def refocus(self, focuses: Mapping[str, tuple[str, Vectors]]) -> None:
        """Give entries, by id, another focus and its vector. No index can change one in place."""
        with self._store.together() as db:
            rows = sorted(self.given(f"position, {ENTRY}", [*focuses]))
            self.remove(db, [*focuses], erase=False)
            changes = ((entry, *focuses[entry.id]) for entry in map(from_row, rows))
            if new := [(entry.amended(focus=focus), vector) for entry, focus, vector in changes]:
                self._insert(db, new)

    def follow(self, passages: Sequence[str]) -> None:
        """Keep active only those of their dependants whose passages all are."""
        anyone = self._store.of("").entries
        for entry in anyone.get(self.quoting(passages)) if passages else ():
            drawn = {*entry.metadata[QUOTES]}
            is_grounded = sum(e.status == "active" for e in anyone.get([*drawn])) == len(drawn)
            if entry.status == "active" and not is_grounded:
                anyone.set_status([entry.id], "retired", PASSAGE_CHANGED)
            elif is_grounded and entry.doubt == PASSAGE_CHANGED:
                anyone.set_status([entry.id], "active")

    def linked(self, key: str, names: Sequence[str]) -> list[str]:
        """The ids of the entries, whoever's they are, with any of those links under a key."""
        query = (
            "SELECT id FROM entries WHERE position IN (SELECT position FROM tags WHERE tag IN ?)"
        )
        (tags,) = wanted_tags(self._collection, {key: [*names]})
        return [name for (name,) in self._read(query, tags)]

    def given(self, columns: str, ids: Sequence[str], *, to_change: bool = False) -> list[Row]:
        """Some columns of those of the entries that the owner can reach, for the other parts."""
        whose, owners = self._within(to_change=to_change)
        query = f"SELECT {columns} FROM entries WHERE {GIVEN} AND {whose} ORDER BY id"
        return self._read(query, self._collection, [*ids], *owners)

    def _insert(self, db: Session, new: list[tuple[Entry, Vectors]]) -> None:
        name, entries = self._collection, [entry for entry, _ in new]
        rows = [(name, entry.problem, vector, *to_row(entry)) for entry, vector in new]
        ((last,),) = db.rows("SELECT coalesce(max(position), 0) FROM entries")
        columns = f"collection, problem, vector, {ENTRY}"
        db.run_many(f"INSERT INTO entries ({columns}) VALUES {marks(len(rows[0]))}", rows)
        query = f"SELECT position, {TAGGED} FROM entries WHERE +collection = ? AND position > ?"
        placed = db.rows(f"{query} ORDER BY position", name, last)
        words = (" ".join(terms(entry.searched)) for entry in entries)
        self._database.keywords.add(db, zip((row[0] for row in placed), words, strict=True))
        self._tag(db, placed)
        count_change(db, name, rewrite=False)
        self._store.note_growth(entry.kind for entry in entries)

    def _tags(self, rows: list[Row]) -> list[tuple[int, int]]:
        return sorted((tag, at) for at, *rest in rows for tag in tags_of(self._collection, *rest))

    def _tag(self, db: Session, rows: list[Row]) -> None:
        db.run_many("INSERT INTO tags VALUES (?, ?)", self._tags(rows))

    def _untag(self, db: Session, ids: list[str]) -> None:
        tags = self._tags(self.given(f"position, {TAGGED}", ids))
        db.run_many("DELETE FROM tags WHERE tag = ? AND position = ?", tags)

    def remove(self, db: Session, ids: list[str], *, erase: bool) -> None:
        """Their rows alone, within a transaction. `Erasure` sees to what depends on them."""
        positions = [position for (position,) in self.given("position", ids)]
        self._database.keywords.delete(db, positions, erase=erase)
        self._untag(db, ids)
        db.run("DELETE FROM entries WHERE position IN ?", positions)
        count_change(db, self._collection, rewrite=True)
