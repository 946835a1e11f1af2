"""Delete entries with every copy of their text, and then take their bytes out of the files."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from armrag.core.errors import ArmragError
from armrag.core.records import QUOTED_FILES, file_key
from armrag.core.templates import piece_numbers
from armrag.memory.store.database import BESIDE_ENTRIES, Session
from armrag.memory.store.entries import Entries


class Erasing(Entries):
    """That part of a `Store`. Each method returns how many entries and replies it erased."""

    def forget(self, ids: Sequence[str]) -> int:
        """Entries, what drew on them, and the replies that may quote them. An id may be a reply's.

        What drew on a passage goes too if it drew on an earlier version of a file that is now gone.
        """
        with self._erasing() as db:
            replies = self.ledger.delete(ids)
            ids = [name for (name,) in self._given("id", ids, to_change=True)]
            return replies + self._erase(db, ids)

    def drop(self, ids: Sequence[str]) -> None:
        """Delete entries whose text lives on in others."""
        with self.together() as db:
            self._remove(
                db, [name for (name,) in self._given("id", ids, to_change=True)], erase=False
            )

    def forget_owner(self) -> int:
        """All that is the owner's. Its verdicts stay, with nothing to say whose they were."""
        with self._erasing() as db:
            mine, key = "WHERE collection = ? AND owner = ?", (self.collection, self.owner)
            replies = db.run(f"DELETE FROM completions {mine}", *key)
            ids = [name for (name,) in db.rows(f"SELECT id FROM entries {mine}", *key)]
            forgotten = self._erase(db, ids)
            for table in ("calls", "documents"):
                db.run(f"DELETE FROM {table} {mine}", *key)
            db.run(f"UPDATE verdicts SET owner = '', problem = '', lead = '' {mine}", *key)
            return replies + forgotten

    def forget_collection(self) -> int:
        """Everything, whoever's it is, with the collection's settings and its name."""
        with self._erasing() as db:
            name = self.collection
            ids = [i for (i,) in db.rows("SELECT id FROM entries WHERE collection = ?", name)]
            self.of("")._remove(db, ids, erase=True)
            for index in self._indexes.values():
                index.drop(db)
            for table in BESIDE_ENTRIES:
                db.run(f"DELETE FROM {table} WHERE collection = ?", name)
            db.run("DELETE FROM collections WHERE name = ?", name)
            return len(ids)

    def forget_calls(self) -> None:
        """Every saved or waiting reply that the owner can reach."""
        whose, owners = self._within(to_change=True)
        with self._erasing() as db:
            for table in ("calls", "completions"):
                statement = f"DELETE FROM {table} WHERE collection = ? AND {whose}"
                db.run(statement, self.collection, *owners)
            if not self.owner:
                db.run("DELETE FROM unsolved WHERE collection = ?", self.collection)

    def is_unscrubbed(self) -> bool:
        """Whether an erasure was cut short, so that its bytes may still be in the files."""
        return bool(self._read("SELECT 1 FROM unscrubbed LIMIT 1"))

    def scrub(self) -> None:
        """Take out of the files the bytes of all that has been deleted."""
        marks = [mark for (mark,) in self._read("SELECT mark FROM unscrubbed")]
        try:
            for index in self._indexes.values():
                index.erase()
            self._database.scrub()
            with self._database.writing(self.collection) as db:
                db.run("DELETE FROM unscrubbed WHERE mark IN ?", marks)
        except (ArmragError, OSError) as error:
            raise ArmragError(
                f"It is forgotten, but its text may still be in the memory's files. {error} "
                "To finish erasing it, run the same command again, or: armrag doctor --mend"
            ) from error

    @contextmanager
    def _erasing(self) -> Iterator[Session]:
        try:
            with self.together() as db:
                yield db
                db.run("INSERT INTO unscrubbed VALUES (?)", secrets.token_hex(8))
        except ArmragError as error:
            raise type(error)(f"Nothing was forgotten. {error}") from error
        self.scrub()

    def _erase(self, db: Session, ids: list[str], files: Sequence[str] = ()) -> int:
        """`files` are those that go whole, beside any that lose their last passage here."""
        anyone, name = self.of(""), self.collection
        files = [*files, *anyone._files_emptied(db, ids)]
        drew = anyone.get([*self.quoting(ids), *self._linked(QUOTED_FILES, files)])
        gone = [*{*ids, *(entry.id for entry in anyone.versions(drew))}]
        anyone._delete_quoting(db, "completions", "id", gone)
        query = "SELECT id, metadata FROM completions WHERE collection = ? AND metadata != '{}'"
        replies = [
            reply
            for reply, metadata in (db.rows(query, name) if files else ())
            if {*files} & {*json.loads(metadata).get(QUOTED_FILES, ())}
        ]
        anyone.ledger.delete(replies)
        templated = [q for (q, focus) in anyone._given("question, focus", gone) if focus]
        forgotten = anyone._delete(db, gone, erase=True)
        if pieces := piece_numbers(templated):
            query = "SELECT question FROM entries WHERE collection = ? AND length(question) >= 300"
            pieces -= piece_numbers(question for (question,) in db.rows(query, name))
            db.run("DELETE FROM templates WHERE collection = ? AND piece IN ?", name, [*pieces])
        return forgotten

    def _files_emptied(self, db: Session, ids: list[str]) -> list[str]:
        rows = self._given("source, owner, kind", ids)
        query = "SELECT id FROM entries WHERE collection = ? AND source = ? AND +owner = ?"
        return [
            file_key(source, owner)
            for source, owner in {row[:2] for row in rows if row[2] == "passage"}
            if {*ids}.issuperset(name for (name,) in db.rows(query, self.collection, source, owner))
        ]

    def _delete(self, db: Session, ids: list[str], *, erase: bool) -> int:
        name, rows = self.collection, self._given("source, owner, problem", ids)
        self._delete_quoting(db, "calls", "key", ids)
        problems = [problem for _, owner, problem in rows if not owner]
        db.run("DELETE FROM unsolved WHERE collection = ? AND problem IN ?", name, problems)
        self._remove(db, ids, erase=erase)
        where = "WHERE collection = ? AND source = ? AND +owner = ?"
        for file in {row[:2] for row in rows}:  # no longer held whole, so `add` must read it again
            db.run(f"UPDATE documents SET content_hash = '' {where}", name, *file)
            if not db.rows(f"SELECT 1 FROM entries {where} LIMIT 1", name, *file):
                db.run(f"DELETE FROM documents {where}", name, *file)
        return len(rows)

    def _delete_quoting(self, db: Session, replies: str, key: str, ids: list[str]) -> None:
        """Those replies that drew on some entries, or answer the same owner's same problems."""
        gone, problems = set(ids), set(self._given("problem, owner", ids))
        chosen = f"FROM {replies} WHERE collection = ?"
        query = f"SELECT {key}, problem, owner, hints {chosen}"
        quoting = [
            name
            for name, problem, owner, hints in db.rows(query, self.collection)
            if (problem, owner) in problems or not gone.isdisjoint(json.loads(hints))
        ]
        db.run(f"DELETE {chosen} AND {key} IN ?", self.collection, quoting)
