"""Delete entries with every copy of their text, and then take their bytes out of the files."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from armrag.core.entries import QUOTED_FILES
from armrag.core.errors import ArmragError
from armrag.core.records import file_key
from armrag.core.templates import piece_numbers
from armrag.memory.store.database import BESIDE_ENTRIES, Session
from armrag.memory.store.part import Part
from armrag.memory.store.replies import ASIDE, SERVED


class Erasure(Part):
    """Each `forget` returns how many entries and replies it erased."""

    def forget(self, ids: Sequence[str]) -> int:
        """Entries, what drew on them, and the replies that may quote them. An id may be a reply's.

        What drew on a passage goes too if it drew on an earlier version of a file that is now gone.
        """
        with self._erasing() as db:
            replies, entries = self._store.replies.delete(ids), self._store.entries
            ids = [*ids, *(e.id for e in entries.versions(entries.get(ids)))]  # one may be new
            ids = [name for (name,) in self._store.entries.given("id", ids, to_change=True)]
            return replies + self._erase(db, ids)

    def forget_sources(self, sources: Sequence[str]) -> int:
        """Erase all that came from some files, or drew on any version of them.

        A log's replies count, unless they have become entries.
        """
        with self._erasing() as db:
            ids = [
                entry.id for source in sources for entry in self._store.entries.all(source=source)
            ]
            key = (self._collection, self._owner, [*sources])
            db.run("DELETE FROM documents WHERE collection = ? AND owner = ? AND source IN ?", *key)
            files = [file_key(source, self._owner) for source in sources]
            query = (
                "SELECT metadata FROM completions WHERE collection = ? AND arm = ? AND entry = ''"
            )
            logged = (json.loads(text) for (text,) in db.rows(query, self._collection, "log"))
            replies = sum(not {*files}.isdisjoint(own.get(QUOTED_FILES, ())) for own in logged)
            return replies + self._erase(db, ids, files)

    def drop(self, ids: Sequence[str]) -> None:
        """Delete entries whose text lives on in others."""
        with self._store.together() as db:
            self._store.entries.remove(
                db,
                [name for (name,) in self._store.entries.given("id", ids, to_change=True)],
                erase=False,
            )

    def forget_owner(self) -> int:
        """All that is the owner's. Its verdicts stay, with nothing to say whose they were."""
        with self._erasing() as db:
            mine, key = "WHERE collection = ? AND owner = ?", (self._collection, self._owner)
            db.run(f"DELETE FROM completions {mine} AND feedback = ?", *key, ASIDE)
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
            name = self._collection
            ids = [i for (i,) in db.rows("SELECT id FROM entries WHERE collection = ?", name)]
            self._store.of("").entries.remove(db, ids, erase=True)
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
                db.run(statement, self._collection, *owners)
            if not self._owner:
                db.run("DELETE FROM unsolved WHERE collection = ?", self._collection)

    def scrub(self) -> None:
        """Take out of the files the bytes of all that has been deleted."""
        marks = [mark for (mark,) in self._read("SELECT mark FROM unscrubbed")]
        try:
            for index in self._indexes.values():
                index.erase()
            self._database.scrub()
            with self._database.writing(self._collection) as db:
                db.run("DELETE FROM unscrubbed WHERE mark IN ?", marks)
        except (ArmragError, OSError) as error:
            raise ArmragError(
                f"It is forgotten, but its text may still be in the memory's files. {error} "
                "To finish erasing it, run the same command again, or: armrag doctor --mend"
            ) from error

    @contextmanager
    def _erasing(self) -> Iterator[Session]:
        try:
            with self._store.together() as db:
                yield db
                db.run("INSERT INTO unscrubbed VALUES (?)", secrets.token_hex(8))
        except ArmragError as error:
            raise type(error)(f"Nothing was forgotten. {error}") from error
        self.scrub()

    def _erase(self, db: Session, ids: list[str], files: Sequence[str] = ()) -> int:
        """`files` are those that go whole, beside any that lose their last passage here."""
        anyone, name = self._store.of(""), self._collection
        files = [*files, *self._files_emptied(db, ids)]
        drew = anyone.entries.get(
            [*self._store.entries.quoting(ids), *self._store.entries.linked(QUOTED_FILES, files)]
        )
        gone = [*{*ids, *(entry.id for entry in anyone.entries.versions(drew))}]
        anyone.erasure.delete_quoting(db, "completions", "id", gone)
        query = "SELECT id, metadata FROM completions WHERE collection = ? AND metadata != '{}'"
        rows = ((reply, json.loads(metadata)) for reply, metadata in db.rows(query, name))
        linked, erased = {*files}, {*gone}
        replies = [
            reply
            for reply, metadata in rows
            if not linked.isdisjoint(metadata.get(QUOTED_FILES, ()))
            or not erased.isdisjoint(metadata.get(SERVED, {}).get("replayed", ()))
        ]
        db.run("DELETE FROM completions WHERE collection = ? AND id IN ?", name, replies)
        self._drop_fits(db, gone)
        templated = [q for (q, focus) in anyone.entries.given("question, focus", gone) if focus]
        forgotten = anyone.erasure.delete(db, gone, erase=True)
        if pieces := piece_numbers(templated):
            query = "SELECT question FROM entries WHERE collection = ? AND length(question) >= 300"
            pieces -= piece_numbers(question for (question,) in db.rows(query, name))
            db.run("DELETE FROM templates WHERE collection = ? AND piece IN ?", name, [*pieces])
        return forgotten

    def _drop_fits(self, db: Session, ids: list[str]) -> None:
        """Those that learnt from the entries, and that the next search can make again."""
        chosen = "FROM fitted WHERE collection = ?"
        for name, settings in db.rows(f"SELECT retriever, settings {chosen}", self._collection):
            fit = json.loads(settings)
            if not fit.get("own_shapes") and fit.get("entries", {}).keys() & {*ids}:
                db.run(f"DELETE {chosen} AND retriever = ?", self._collection, name)

    def _files_emptied(self, db: Session, ids: list[str]) -> list[str]:
        rows = self._store.entries.given("source, owner, kind", ids)
        query = "SELECT id FROM entries WHERE collection = ? AND source = ? AND +owner = ?"
        return [
            file_key(source, owner)
            for source, owner in {row[:2] for row in rows if row[2] == "passage"}
            if {*ids}.issuperset(
                name for (name,) in db.rows(query, self._collection, source, owner)
            )
        ]

    def delete(self, db: Session, ids: list[str], *, erase: bool) -> int:
        """Entries and the calls that drew on them, within a transaction."""
        name, rows = self._collection, self._store.entries.given("source, owner, problem", ids)
        self.delete_quoting(db, "calls", "key", ids)
        problems = [problem for _, owner, problem in rows if not owner]
        db.run("DELETE FROM unsolved WHERE collection = ? AND problem IN ?", name, problems)
        self._store.entries.remove(db, ids, erase=erase)
        where = "WHERE collection = ? AND source = ? AND +owner = ?"
        for file in {row[:2] for row in rows}:  # no longer held whole, so `add` must read it again
            db.run(f"UPDATE documents SET content_hash = '' {where}", name, *file)
            if not db.rows(f"SELECT 1 FROM entries {where} LIMIT 1", name, *file):
                db.run(f"DELETE FROM documents {where}", name, *file)
        return len(rows)

    def delete_quoting(self, db: Session, replies: str, key: str, ids: list[str]) -> None:
        """Those replies that drew on some entries, or answer the same owner's same problems."""
        gone, problems = set(ids), set(self._store.entries.given("problem, owner", ids))
        chosen = f"FROM {replies} WHERE collection = ?"
        query = f"SELECT {key}, problem, owner, hints {chosen}"
        quoting = [
            name
            for name, problem, owner, hints in db.rows(query, self._collection)
            if (problem, owner) in problems or not gone.isdisjoint(json.loads(hints))
        ]
        db.run(f"DELETE {chosen} AND {key} IN ?", self._collection, quoting)
