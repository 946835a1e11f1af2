"""A collection's live traffic."""

import json
import time
from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC, datetime

from armrag.conversation import needed
from armrag.records import Arm, Completion, problem_key
from armrag.store.database import Database, Row, create_collection
from armrag.store.rows import marks, to_json

_LISTS = ("context", "hints", "counted")
_NAMES = [field.name for field in fields(Completion)]
_COLUMNS = ", ".join(_NAMES)


class SqlLedger:
    """The `Ledger` of a `SqlStore`."""

    def __init__(self, database: Database, collection: str) -> None:
        self._database, self._read, self._collection = database, database.rows, collection

    def add(self, completion: Completion) -> None:
        question, hints, name = completion.question, [*{*completion.hints}], self._collection
        row = (problem_key(question, needed(question, completion.context)), *_row(completion))
        with self._database.writing(name, synced=False) as db:
            create_collection(db, name)
            query = "SELECT 1 FROM entries WHERE collection = ? AND id IN ?"
            if not hints or len(db.rows(query, name, hints)) == len(hints):
                statement = f"INSERT INTO completions (problem, {_COLUMNS}) VALUES"
                db.run(f"{statement} {marks(len(row))} ON CONFLICT DO NOTHING", *row)

    def get(self, name: str) -> Completion | None:
        query = f"SELECT {_COLUMNS} FROM completions WHERE id = ? AND expires > ?"
        return next(map(_completion, self._read(query, name, time.time())), None)

    def waiting(self, offset: int, limit: int) -> list[Completion]:
        query = (
            f"SELECT {_COLUMNS} FROM completions WHERE collection = ? AND feedback = '' "
            "AND expires > ? AND arm != 'recall' ORDER BY created DESC LIMIT ? OFFSET ?"
        )
        rows = self._read(query, self._collection, time.time(), limit, offset)
        return list(map(_completion, rows))

    def settle(self, completion: Completion) -> None:
        held, correct = completion, int(bool(completion.correct))
        with self._database.writing(self._collection) as db:
            db.run(
                "UPDATE completions SET correct = ?, feedback = ?, entry = ?, counted = ? "
                "WHERE id = ?",
                *(correct, held.feedback, held.entry, to_json(held.counted), held.id),
            )
            db.run(
                "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET correct = excluded.correct",
                *(held.id, held.collection, held.arm, held.created, correct),
            )

    def erase(self, ids: Sequence[str]) -> list[str]:
        chosen, name = "FROM completions WHERE collection = ? AND id IN ?", self._collection
        if found := [reply for (reply,) in self._read(f"SELECT id {chosen}", name, [*ids])]:
            with self._database.writing(name) as db:
                db.run(f"DELETE {chosen}", name, found)
            self._database.scrub()
        return found

    def expire(self) -> None:
        chosen, now = "FROM completions WHERE expires <= ?", time.time()
        for (name,) in self._read(f"SELECT DISTINCT collection {chosen}", now):
            with self._database.writing(name) as db:
                db.run(f"DELETE {chosen} AND +collection = ?", now, name)

    def spend(self, arm: Arm, prompt_tokens: int, output_tokens: int) -> None:
        name, day = self._collection, datetime.now(UTC).date().isoformat()
        with self._database.writing(name, synced=False) as db:
            create_collection(db, name)
            db.run(
                "INSERT INTO usage VALUES (?, ?, ?, 1, ?, ?) ON CONFLICT (collection, day, arm) "
                "DO UPDATE SET requests = usage.requests + 1, "
                "prompt_tokens = usage.prompt_tokens + excluded.prompt_tokens, "
                "output_tokens = usage.output_tokens + excluded.output_tokens",
                *(name, day, arm, prompt_tokens, output_tokens),
            )

    def usage(self) -> list[tuple[str, Arm, int, int, int]]:
        query = (
            "SELECT day, arm, requests, prompt_tokens, output_tokens FROM usage "
            "WHERE collection = ? ORDER BY day, arm"
        )
        return self._read(query, self._collection)

    def verdicts(self, arm: Arm, latest: int) -> list[tuple[float, bool]]:
        query = (
            "SELECT created, correct FROM verdicts WHERE collection = ? AND arm = ? "
            "ORDER BY created DESC LIMIT ?"
        )
        rows = self._read(query, self._collection, arm, latest)
        return [(created, bool(correct)) for created, correct in rows]


def _row(completion: Completion) -> Row:
    values = vars(completion) | {name: to_json(getattr(completion, name)) for name in _LISTS}
    values["correct"] = None if completion.correct is None else int(completion.correct)
    return tuple(values[name] for name in _NAMES)


def _completion(row: Row) -> Completion:
    values = dict(zip(_NAMES, row, strict=True))
    values |= {name: tuple(json.loads(values[name])) for name in _LISTS}
    values["correct"] = None if values["correct"] is None else bool(values["correct"])
    return Completion(**values)
