"""A collection's live traffic, in its SQLite file."""

import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import fields

from armrag.conversation import needed
from armrag.records import Arm, Completion, problem_key
from armrag.store.connection import Connection
from armrag.store.rows import to_json

_LISTS = ("context", "hints", "counted")


class SqliteLedger:
    """The `Ledger` of a `SqliteStore`."""

    def __init__(self, connection: Connection, collection: str) -> None:
        self._connection, self._collection = connection, collection

    def add(self, completion: Completion) -> None:
        row = vars(completion) | {name: to_json(getattr(completion, name)) for name in _LISTS}
        row["problem"] = problem_key(
            question := completion.question, needed(question, completion.context)
        )
        with self._connection.writing(synced=False) as db:
            self._create(db)
            db.execute(
                f"INSERT OR IGNORE INTO completions ({', '.join(row)}) "
                f"SELECT {', '.join(f':{name}' for name in row)} WHERE NOT EXISTS ("
                "SELECT 1 FROM json_each(:hints) AS hint WHERE NOT EXISTS ("
                "SELECT 1 FROM entries AS e WHERE collection = :collection AND e.id = hint.value))",
                row,
            )

    def get(self, name: str) -> Completion | None:
        rows = self._read(
            "SELECT * FROM completions WHERE id = ? AND expires > ?", name, time.time()
        )
        return next(map(_completion, rows), None)

    def waiting(self, offset: int, limit: int) -> list[Completion]:
        query = (
            "SELECT * FROM completions WHERE collection = ? AND feedback = '' AND expires > ? "
            "AND arm != 'recall' ORDER BY created DESC LIMIT ? OFFSET ?"
        )
        rows = self._read(query, self._collection, time.time(), limit, offset)
        return list(map(_completion, rows))

    def settle(self, completion: Completion) -> None:
        row = vars(completion) | {"counted": to_json(completion.counted)}
        with self._connection.writing() as db:
            db.execute(
                "UPDATE completions SET correct = :correct, feedback = :feedback, entry = :entry, "
                "counted = :counted WHERE id = :id",
                row,
            )
            db.execute(
                "REPLACE INTO verdicts VALUES (:id, :collection, :arm, :created, :correct)",
                row,
            )

    def erase(self, ids: Sequence[str]) -> int:
        chosen = "FROM completions WHERE collection = ? AND id IN (SELECT value FROM json_each(?))"
        given = [self._collection, to_json(list(ids))]
        if not self._read(f"SELECT 1 {chosen}", *given):
            return 0
        with self._connection.writing() as db:
            erased = db.execute(f"DELETE {chosen}", given).rowcount
        self._connection.scrub()
        return erased

    def expire(self) -> None:
        chosen, now = "FROM completions WHERE expires <= ?", time.time()
        if self._read(f"SELECT 1 {chosen} LIMIT 1", now):
            with self._connection.writing() as db:
                db.execute(f"DELETE {chosen}", [now])

    def spend(self, arm: Arm, prompt_tokens: int, output_tokens: int) -> None:
        with self._connection.writing(synced=False) as db:
            self._create(db)
            db.execute(
                "INSERT INTO usage VALUES (?, date(), ?, 1, ?, ?) ON CONFLICT DO UPDATE SET "
                "requests = requests + 1, prompt_tokens = prompt_tokens + excluded.prompt_tokens, "
                "output_tokens = output_tokens + excluded.output_tokens",
                [self._collection, arm, prompt_tokens, output_tokens],
            )

    def usage(self) -> list[tuple[str, Arm, int, int, int]]:
        query = (
            "SELECT day, arm, requests, prompt_tokens, output_tokens FROM usage "
            "WHERE collection = ? ORDER BY day, arm"
        )
        return list(map(tuple, self._read(query, self._collection)))

    def verdicts(self, arm: Arm, latest: int) -> list[tuple[float, bool]]:
        query = (
            "SELECT created, correct FROM verdicts WHERE collection = ? AND arm = ? "
            "ORDER BY created DESC LIMIT ?"
        )
        rows = self._read(query, self._collection, arm, latest)
        return [(created, bool(correct)) for created, correct in rows]

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._connection.reading() as db:
            return db.execute(query, values).fetchall()

    def _create(self, db: sqlite3.Connection) -> None:
        db.execute("INSERT OR IGNORE INTO collections (name) VALUES (?)", [self._collection])


def _completion(row: sqlite3.Row) -> Completion:
    values = {field.name: row[field.name] for field in fields(Completion)}
    values |= {name: tuple(json.loads(row[name])) for name in _LISTS}
    values["correct"] = None if row["correct"] is None else bool(row["correct"])
    return Completion(**values)
