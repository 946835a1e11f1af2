"""A collection's live traffic: the replies that await feedback, their verdicts and cost."""

import json
import time
from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC, datetime

from armrag.core.records import Channel, Judgement, PendingReply, Spent, Stage
from armrag.memory.store.database import Row, create_collection
from armrag.memory.store.part import Part
from armrag.memory.store.rows import marks, to_json

_REUSED: tuple[Channel, ...] = ("reuse", "direct reuse")
_LISTS = ("context", "hints", "counted")
_NAMES = [field.name for field in fields(PendingReply)]
_COLUMNS = ", ".join(_NAMES)


class Replies(Part):
    """An owner reaches only its own replies. With no owner, it reaches everyone's."""

    @property
    def _whose(self) -> str:
        """It takes the owner as a value."""
        return "owner = ?" if self._owner else "? = ''"

    def add(self, completion: PendingReply) -> None:
        """Keep one, unless an entry that it drew on has been forgotten meanwhile."""
        hints, name = [*{*completion.hints}], self._collection
        row = (completion.problem, *_row(completion))
        with self._database.writing(name, synced=False) as db:
            create_collection(db, name)
            query = "SELECT 1 FROM entries WHERE collection = ? AND id IN ?"
            if not hints or len(db.rows(query, name, hints)) == len(hints):
                statement = f"INSERT INTO completions (problem, {_COLUMNS}) VALUES"
                db.run(f"{statement} {marks(len(row))} ON CONFLICT DO NOTHING", *row)

    def get(self, name: str) -> PendingReply | None:
        """One that has not expired, from any collection."""
        query = f"SELECT {_COLUMNS} FROM completions WHERE id = ? AND expires > ? AND {self._whose}"
        return next(map(_completion, self._read(query, name, time.time(), self._owner)), None)

    def waiting(self, offset: int, limit: int) -> list[PendingReply]:
        """Those without feedback, newest first."""
        query = (
            f"SELECT {_COLUMNS} FROM completions WHERE collection = ? AND feedback = '' "
            f"AND expires > ? AND arm != 'recall' AND {self._whose} "
            "ORDER BY created DESC LIMIT ? OFFSET ?"
        )
        rows = self._read(query, self._collection, time.time(), self._owner, limit, offset)
        return list(map(_completion, rows))

    def settle(self, completion: PendingReply, lead: str, *, repeats: bool) -> None:
        """Record its feedback, as evidence on the hint `lead`, if on any."""
        held, correct = completion, int(bool(completion.correct))
        with self._database.writing(self._collection) as db:
            db.run(
                "UPDATE completions SET correct = ?, feedback = ?, entry = ?, counted = ? "
                "WHERE id = ?",
                *(correct, held.feedback, held.entry, to_json(held.counted), held.id),
            )
            db.run(
                "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET correct = excluded.correct, lead = excluded.lead, "
                "repeats = excluded.repeats",
                *(held.id, held.collection, held.arm, held.created, correct),
                *(held.owner, held.problem, lead, int(repeats)),
            )

    def delete(self, ids: Sequence[str]) -> int:
        """Delete those that exist, and return their number. Their verdicts stay."""
        statement = f"DELETE FROM completions WHERE collection = ? AND id IN ? AND {self._whose}"
        with self._database.writing(self._collection) as db:
            return db.run(statement, self._collection, [*ids], self._owner)

    def led_by(self, entry: str, latest: int) -> list[Judgement]:
        """The latest verdicts on replies that followed an entry, oldest first."""
        return self._judgements("lead = ?", [entry], latest)[::-1]

    def judgements(self, arm: Channel, latest: int) -> list[Judgement]:
        """The latest verdicts in an arm."""
        return self._judgements("arm = ?", [arm], latest)

    def on_reuse(self, since: float, latest: int) -> list[Judgement]:
        """The latest verdicts on answers that were reused after some time, oldest first."""
        return self._judgements("arm IN ? AND created >= ?", [[*_REUSED], since], latest)[::-1]

    def forgive(self, entry: str) -> None:
        """Let no verdict so far count for or against an entry."""
        with self._database.writing(self._collection) as db:
            statement = "UPDATE verdicts SET lead = '' WHERE collection = ? AND lead = ?"
            db.run(statement, self._collection, entry)

    def expire(self) -> None:
        """Delete every collection's expired ones."""
        chosen, now = "FROM completions WHERE expires <= ?", time.time()
        for (name,) in self._read(f"SELECT DISTINCT collection {chosen}", now):
            with self._database.writing(name) as db:
                db.run(f"DELETE {chosen} AND +collection = ?", now, name)

    def spend(
        self, arm: Channel, prompt_tokens: int, output_tokens: int, *, unused: Stage | None = None
    ) -> None:
        """Count one request under today, or with `unused`, one of its calls that was not given."""
        row = f"{arm}/{unused}" if unused else arm
        name, day = self._collection, datetime.now(UTC).date().isoformat()
        with self._database.writing(name, synced=False) as db:
            create_collection(db, name)
            db.run(
                "INSERT INTO usage VALUES (?, ?, ?, 1, ?, ?) ON CONFLICT (collection, day, arm) "
                "DO UPDATE SET requests = usage.requests + 1, "
                "prompt_tokens = usage.prompt_tokens + excluded.prompt_tokens, "
                "output_tokens = usage.output_tokens + excluded.output_tokens",
                *(name, day, row, prompt_tokens, output_tokens),
            )

    def usage(self) -> list[Spent]:
        """For each day and arm."""
        query = (
            "SELECT day, arm, requests, prompt_tokens, output_tokens FROM usage "
            "WHERE collection = ? ORDER BY day, arm"
        )
        rows = self._read(query, self._collection)
        return [Spent._make([day, *row.partition("/")[::2], *rest]) for day, row, *rest in rows]

    def verdicts(self, arm: Channel, latest: int) -> list[tuple[float, bool]]:
        """When each of the latest judged replies was written, and if it was right. Newest first."""
        query = (
            "SELECT created, correct FROM verdicts WHERE collection = ? AND arm = ? "
            "ORDER BY created DESC LIMIT ?"
        )
        rows = self._read(query, self._collection, arm, latest)
        return [(created, bool(correct)) for created, correct in rows]

    def _judgements(self, chosen: str, values: list[object], latest: int) -> list[Judgement]:
        query = (
            "SELECT correct, repeats, lead, problem, owner FROM verdicts "
            f"WHERE collection = ? AND {chosen} ORDER BY created DESC LIMIT ?"
        )
        rows = self._read(query, self._collection, *values, latest)
        return [Judgement(bool(right), bool(repeats), *rest) for right, repeats, *rest in rows]


def _row(completion: PendingReply) -> Row:
    values = vars(completion) | {name: to_json(getattr(completion, name)) for name in _LISTS}
    values["metadata"] = to_json(dict(completion.metadata))
    values["correct"] = None if completion.correct is None else int(completion.correct)
    return tuple(values[name] for name in _NAMES)


def _completion(row: Row) -> PendingReply:
    values = dict(zip(_NAMES, row, strict=True))
    values |= {name: tuple(json.loads(values[name])) for name in _LISTS}
    values["metadata"] = json.loads(values["metadata"])
    values["correct"] = None if values["correct"] is None else bool(values["correct"])
    return PendingReply(**values)
