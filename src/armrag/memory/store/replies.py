"""A collection's live traffic: the replies that await feedback, their verdicts and cost."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from armrag.core.entries import QUOTED_FILES
from armrag.core.forms import Form, Tool
from armrag.core.records import Channel, Judgement, PendingReply, Spent, Stage, file_key
from armrag.core.serving import Served, Shown
from armrag.memory.store.database import Row, Session, create_collection
from armrag.memory.store.part import Part
from armrag.memory.store.rows import marks, to_json

SERVED = "armrag:served"
"""Its key in the column `metadata`."""
_RECORD = "armrag:judged"
"""The key there of what its verdicts did, and why."""
ASIDE, _SUPERSEDED = "aside", "superseded"
"""In the column `feedback`: the row is no reply, or is a step of a run that has gone on.

A turn's hints, and the schemas that many replies share, are rows of the replies' table, so that
whatever expires or erases a reply does the same to them."""
_FORM_SLACK_SECONDS = 3600
_REUSED: tuple[Channel, ...] = ("reuse", "direct reuse")
_LISTS = ("context", "hints", "counted")
_NAMES = [field.name for field in fields(PendingReply) if field.name != "served"]
_COLUMNS = ", ".join(_NAMES)


class Replies(Part):
    """An owner reaches only its own replies. With no owner, it reaches everyone's."""

    @property
    def _whose(self) -> str:
        """It takes the owner as a value."""
        return "owner = ?" if self._owner else "? = ''"

    def add(self, completion: PendingReply, shown: tuple[str, Shown] | None = None) -> None:
        """Keep one, unless an entry that it drew on has been forgotten meanwhile.

        `shown` is what was added beside its question, under a key. It replaces any earlier one.
        """
        name, served = self._collection, completion.served
        hints = [*{*completion.hints, *served.replayed}]
        with self._database.writing(name, synced=False) as db:
            create_collection(db, name)
            query = "SELECT id, kind, source, owner FROM entries WHERE collection = ? AND id IN ?"
            if len(entries := db.rows(query, name, hints) if hints else []) < len(hints):
                return
            _insert(db, completion, self._keep_form(db, completion))
            if served.follows:
                statement = "UPDATE completions SET feedback = ? WHERE id = ? AND feedback = ''"
                db.run(statement, _SUPERSEDED, served.follows)
            if shown:
                own = (row for row in entries if row[0] in completion.hints and row[1] == "passage")
                files = {QUOTED_FILES: sorted({file_key(*row[2:]) for row in own})}
                aside = _aside(completion, shown[0], vars(shown[1]))
                db.run("DELETE FROM completions WHERE id = ?", aside.id)
                hints = [name for name, _ in shown[1].hints]
                _insert(db, replace(aside, hints=tuple(hints), metadata=files))

    def get(self, name: str) -> PendingReply | None:
        """One that has not expired, from any collection."""
        query = f"SELECT {_COLUMNS} FROM completions WHERE id = ? AND expires > ? AND {self._whose}"
        for row in self._read(f"{query} AND feedback != ?", name, time.time(), self._owner, ASIDE):
            held, key = _completion(row)
            for text in self._asides([key]).values() if key else ():
                tools, schema = json.loads(text)
                form = Form(tools and tuple(Tool(name, "", own) for name, own in tools), schema)
                held = replace(held, served=replace(held.served, form=form))
            return held
        return None

    def shown(self, keys: Sequence[str]) -> dict[str, Shown]:
        """What was added beside some questions, unless any of its entries has gone since."""
        found = {key: _shown(text) for key, text in self._asides(keys).items()}
        ids = [*{name for each in found.values() for name, _ in each.hints}]
        query = "SELECT id FROM entries WHERE collection = ? AND id IN ?"
        there = {name for (name,) in self._read(query, self._collection, ids)} if ids else set()
        return {key: each for key, each in found.items() if there >= dict(each.hints).keys()}

    def waiting(self, offset: int, limit: int) -> list[PendingReply]:
        """Those without feedback, newest first."""
        rows = self._waiting(_COLUMNS, "ORDER BY created DESC LIMIT ? OFFSET ?", limit, offset)
        return [_completion(row)[0] for row in rows]

    def heads(self, limit: int) -> list[tuple[str, str, Channel]]:
        """The id, problem and arm of each of the newest without feedback."""
        return self._waiting("id, problem, arm", "ORDER BY created DESC LIMIT ?", limit)

    def count_waiting(self) -> int:
        """How many have had no feedback."""
        return int(self._waiting("count(*)", "")[0][0])

    def record(self, name: str) -> dict[str, Any]:
        """What `set_record` kept with a reply."""
        return dict(self._metadata(name).get(_RECORD, {}))

    def set_record(self, name: str, record: Mapping[str, Any]) -> None:
        """Keep some JSON values about its feedback, for as long as the reply."""
        with self._database.writing(self._collection) as db:
            metadata = to_json(self._metadata(name) | {_RECORD: record})
            db.run("UPDATE completions SET metadata = ? WHERE id = ?", metadata, name)

    def reopen(self, name: str) -> None:
        """Drop its feedback and its verdict, so that it waits again."""
        with self._database.writing(self._collection) as db:
            blank = "correct = NULL, feedback = '', entry = '', counted = '[]'"
            db.run(f"UPDATE completions SET {blank} WHERE id = ?", name)
            db.run("DELETE FROM verdicts WHERE id = ?", name)
            self.set_record(name, {})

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
        chosen = f"FROM completions WHERE collection = ? AND id IN ? AND {self._whose}"
        values = (self._collection, [*ids], self._owner)
        with self._database.writing(self._collection) as db:
            db.run(  # no list shows these, so nobody could name them
                "DELETE FROM completions WHERE collection = ? AND feedback IN ? AND NOT (id IN ?) "
                f"AND (problem, owner) IN (SELECT problem, owner {chosen})",
                *(self._collection, [ASIDE, _SUPERSEDED], [*ids], *values),
            )
            return db.run(f"DELETE {chosen}", *values)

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

    def _waiting(self, columns: str, ending: str, *values: object) -> list[Row]:
        query = (
            f"SELECT {columns} FROM completions WHERE collection = ? AND feedback = '' "
            f"AND expires > ? AND arm != 'recall' AND {self._whose} {ending}"
        )
        return self._read(query, self._collection, time.time(), self._owner, *values)

    def _metadata(self, name: str) -> dict[str, Any]:
        rows = self._read("SELECT metadata FROM completions WHERE id = ?", name)
        return dict(json.loads(rows[0][0])) if rows else {}

    def _keep_form(self, db: Session, completion: PendingReply) -> str:
        """Once for all the replies that share it, and for as long as any of them. Gives its key."""
        if (form := completion.served.form) == Form():
            return ""
        value = [form.tools and [(tool.name, tool.parameters) for tool in form.tools], form.schema]
        key = sha256(json.dumps([self._collection, completion.owner, value]).encode()).hexdigest()
        aside = replace(_aside(completion, key, value), question="")
        expires = completion.expires + _FORM_SLACK_SECONDS
        db.run("DELETE FROM completions WHERE id = ? AND expires < ?", aside.id, completion.expires)
        _insert(db, replace(aside, expires=expires, context=()))
        return key

    def _asides(self, keys: Sequence[str]) -> dict[str, str]:
        names = {f"{ASIDE}:{key}": key for key in keys}
        query = f"SELECT id, reply FROM completions WHERE id IN ? AND expires > ? AND {self._whose}"
        rows = self._read(query, [*names], time.time(), self._owner)
        return {names[name]: text for name, text in rows}

    def _judgements(self, chosen: str, values: list[object], latest: int) -> list[Judgement]:
        query = (
            "SELECT correct, repeats, lead, problem, owner FROM verdicts "
            f"WHERE collection = ? AND {chosen} ORDER BY created DESC LIMIT ?"
        )
        rows = self._read(query, self._collection, *values, latest)
        return [Judgement(bool(right), bool(repeats), *rest) for right, repeats, *rest in rows]


def _aside(beside: PendingReply, key: str, value: object) -> PendingReply:
    name, text = f"{ASIDE}:{key}", json.dumps(value)
    blank = replace(beside, hints=(), metadata={}, served=Served())
    return replace(blank, id=name, arm="recall", reply=text, feedback=ASIDE)


def _insert(db: Session, completion: PendingReply, form: str = "") -> None:
    served = {name: own for name, own in (vars(completion.served) | {"form": form}).items() if own}
    values = vars(completion) | {name: to_json(getattr(completion, name)) for name in _LISTS}
    values["metadata"] = to_json({**completion.metadata, **({SERVED: served} if served else {})})
    values["correct"] = None if completion.correct is None else int(completion.correct)
    row = (completion.problem, *(values[name] for name in _NAMES))
    statement = f"INSERT INTO completions (problem, {_COLUMNS}) VALUES {marks(len(row))}"
    db.run(f"{statement} ON CONFLICT DO NOTHING", *row)


def _completion(row: Row) -> tuple[PendingReply, str]:
    """Without its form, and that form's key."""
    values = dict(zip(_NAMES, row, strict=True))
    values |= {name: tuple(json.loads(values[name])) for name in _LISTS}
    values["metadata"] = json.loads(values["metadata"])
    values["correct"] = None if values["correct"] is None else bool(values["correct"])
    served = _with_tuples(values["metadata"].pop(SERVED, {}))
    key = served.pop("form", "")
    values["metadata"].pop(_RECORD, None)
    return PendingReply(**values, served=Served(**served)), key


def _shown(text: str) -> Shown:
    values = _with_tuples(json.loads(text))
    values["hints"] = tuple(map(tuple, values["hints"]))
    return Shown(**values)


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(own) if isinstance(own, list) else own for name, own in values.items()}
