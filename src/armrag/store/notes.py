"""What a SQLite file keeps beside the entries: fits, the taxonomy's counts and saved calls."""

import json
from collections.abc import Mapping
from dataclasses import replace

from armrag.records import Call, Fitted, Reply
from armrag.store.collection import GIVEN, SqliteCollection
from armrag.store.rows import to_json

_GROUPS = """
    WITH held AS (
        SELECT problem, "group", min(position),
            sum(origin = 'attempt' OR origin = 'feedback' AND model != '') > 0 AS solved
        FROM entries WHERE collection = ? AND kind = 'rationale' AND status = 'active'
        GROUP BY problem
    ), failed AS (SELECT problem, "group" FROM unsolved WHERE collection = ?)
    SELECT "group", sum(size), sum(solved), sum(tried) FROM (
        SELECT "group", 1 AS size, solved,
            solved OR problem IN (SELECT problem FROM failed) AS tried FROM held
        UNION ALL
        SELECT "group", 0, 0, 1 FROM failed WHERE problem NOT IN (SELECT problem FROM held)
    ) GROUP BY "group" ORDER BY sum(max(size, tried)) DESC, "group"
"""


class SqliteNotes(SqliteCollection):
    """That part of a `SqliteStore`."""

    def fitted(self, retriever: str, known: Fitted | None) -> Fitted | None:
        chosen, key = "FROM fitted WHERE collection = ? AND retriever = ?", self.collection
        if known and self._read(
            f"SELECT 1 {chosen} AND changes = ?", key, retriever, known.version
        ):
            return known
        for row in self._read(f"SELECT * {chosen}", key, retriever):
            return Fitted(json.loads(row["settings"]), row["parameters"], row["changes"])
        return None

    def save_fitted(self, retriever: str, fitted: Fitted, groups: Mapping[str, str]) -> Fitted:
        with self._connection.writing() as db:
            self._count_change(db, rewrite=False)
            (version,) = db.execute(
                "INSERT OR REPLACE INTO fitted (collection, retriever, changes, parameters, "
                "settings) SELECT name, ?, changes, ?, ? FROM collections WHERE name = ? "
                "RETURNING changes",
                [retriever, fitted.parameters, to_json(fitted.settings), self.collection],
            ).fetchall()[0]
            db.executemany(
                'UPDATE entries SET "group" = ? WHERE collection = ? AND id = ?',
                ((group, self.collection, name) for name, group in groups.items()),
            )
        return replace(fitted, version=version)

    def unsolved(self) -> list[str]:
        query = "SELECT problem FROM unsolved WHERE collection = ?"
        return [problem for (problem,) in self._read(query, self.collection)]

    def set_unsolved(self, groups: Mapping[str, str]) -> None:
        with self._connection.writing() as db:
            self._create(db)
            rows = ((self.collection, *pair) for pair in groups.items())
            db.executemany("INSERT OR REPLACE INTO unsolved VALUES (?, ?, ?)", rows)

    def groups(self) -> list[tuple[str, int, int, int]]:
        return list(map(tuple, self._read(_GROUPS, self.collection, self.collection)))

    def call(self, key: str) -> Call | None:
        query = "SELECT * FROM calls WHERE collection = ? AND key = ?"
        for row in self._read(query, self.collection, key):
            cut_off, settled = bool(row["cut_off"]), bool(row["settled"])
            reply = Reply(row["text"], cut_off, row["prompt_tokens"], row["output_tokens"])
            hints = tuple(json.loads(row["hints"]))
            return Call(key, row["problem"], row["prompt"], hints, reply, row["seconds"], settled)
        return None

    def save_call(self, call: Call) -> None:
        reply = call.reply
        with self._connection.writing() as db:
            self._create(db)
            query = f"SELECT count(*) FROM entries WHERE {GIVEN}"
            if db.execute(query, self._given(call.hints)).fetchone()[0] < len(call.hints):
                return  # a hint was forgotten while the model wrote
            db.execute(
                "INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    self.collection, call.key, call.problem, call.prompt, to_json(call.hints),
                    reply.text, reply.cut_off, reply.prompt_tokens, reply.output_tokens,
                    call.seconds, call.settled,
                ],
            )  # fmt: skip

    def forget_calls(self) -> None:
        with self._connection.writing() as db:
            for table in ("calls", "completions", "unsolved"):
                db.execute(f"DELETE FROM {table} WHERE collection = ?", [self.collection])
        self._connection.scrub()
