"""What a memory keeps beside the entries: fits, the taxonomy's counts and saved calls."""

import json
from collections.abc import Mapping
from dataclasses import replace

from armrag.records import Call, Fitted, Reply
from armrag.store.collection import GIVEN, SqlCollection
from armrag.store.database import count_change, create_collection
from armrag.store.rows import marks, to_json

_GROUPS = """
    WITH held AS (
        SELECT min(position) AS earliest, max(CASE
            WHEN origin = 'attempt' OR origin = 'feedback' AND model != '' THEN 1 ELSE 0
        END) AS solved
        FROM entries WHERE collection = ? AND kind = 'rationale' AND status = 'active'
        GROUP BY problem
    ), failed AS (SELECT problem, "group" FROM unsolved WHERE collection = ?)
    SELECT "group", sum(size), sum(solved), sum(tried) FROM (
        SELECT "group", 1 AS size, solved,
            CASE WHEN problem IN (SELECT problem FROM failed) THEN 1 ELSE solved END AS tried
        FROM held JOIN entries ON position = earliest
        UNION ALL
        SELECT "group", 0, 0, 1 FROM failed WHERE NOT EXISTS (
            SELECT 1 FROM entries WHERE collection = ? AND problem = failed.problem
                AND +kind = 'rationale' AND status = 'active'
        )
    ) AS problems GROUP BY "group" ORDER BY count(*) DESC, "group"
"""


class SqlNotes(SqlCollection):
    """That part of a `SqlStore`."""

    def fitted(self, retriever: str, known: Fitted | None) -> Fitted | None:
        chosen, key = "FROM fitted WHERE collection = ? AND retriever = ?", self.collection
        if known and self._read(
            f"SELECT 1 {chosen} AND changes = ?", key, retriever, known.version
        ):
            return known
        query = f"SELECT settings, parameters, changes {chosen}"
        for settings, parameters, version in self._read(query, key, retriever):
            return Fitted(json.loads(settings), parameters, version)
        return None

    def save_fitted(self, retriever: str, fitted: Fitted, groups: Mapping[str, str]) -> Fitted:
        name = self.collection
        with self.together() as db:
            create_collection(db, name)
            count_change(db, name, rewrite=False)
            ((version,),) = db.rows("SELECT changes FROM collections WHERE name = ?", name)
            db.run("DELETE FROM fitted WHERE collection = ? AND retriever = ?", name, retriever)
            row = (name, retriever, version, fitted.parameters, to_json(fitted.settings))
            db.run(f"INSERT INTO fitted VALUES {marks(len(row))}", *row)
            db.run_many(
                'UPDATE entries SET "group" = ? WHERE collection = ? AND id = ? AND "group" != ?',
                ((group, name, entry, group) for entry, group in groups.items()),
            )
        return replace(fitted, version=version)

    def unsolved(self) -> list[str]:
        query = "SELECT problem FROM unsolved WHERE collection = ? ORDER BY problem"
        return [problem for (problem,) in self._read(query, self.collection)]

    def set_unsolved(self, groups: Mapping[str, str]) -> None:
        with self.together() as db:
            create_collection(db, self.collection)
            db.run_many(
                "INSERT INTO unsolved VALUES (?, ?, ?) "
                'ON CONFLICT (collection, problem) DO UPDATE SET "group" = excluded."group"',
                ((self.collection, *pair) for pair in groups.items()),
            )

    def groups(self) -> list[tuple[str, int, int, int]]:
        return self._read(_GROUPS, *[self.collection] * 3)

    def call(self, key: str) -> Call | None:
        query = (
            "SELECT problem, prompt, hints, seconds, settled, text, cut_off, prompt_tokens, "
            "output_tokens FROM calls WHERE collection = ? AND key = ?"
        )
        for row in self._read(query, self.collection, key):
            problem, prompt, hints, seconds, settled, text, cut_off, *tokens = row
            reply, hints = Reply(text, bool(cut_off), *tokens), tuple(json.loads(hints))
            return Call(key, problem, prompt, hints, reply, seconds, bool(settled))
        return None

    def save_call(self, call: Call) -> None:
        name, reply = self.collection, call.reply
        row = (
            name, call.key, call.problem, call.prompt, to_json(call.hints), reply.text,
            int(reply.cut_off), reply.prompt_tokens, reply.output_tokens, call.seconds,
            int(call.settled),
        )  # fmt: skip
        with self.together() as db:
            create_collection(db, name)
            hints = db.rows(f"SELECT 1 FROM entries WHERE {GIVEN}", name, [*call.hints])
            if len(hints) < len(set(call.hints)):
                return  # a hint was forgotten while the model wrote
            db.run("DELETE FROM calls WHERE collection = ? AND key = ?", name, call.key)
            db.run(f"INSERT INTO calls VALUES {marks(len(row))}", *row)

    def forget_calls(self) -> None:
        with self.together() as db:
            for table in ("calls", "completions", "unsolved"):
                db.run(f"DELETE FROM {table} WHERE collection = ?", self.collection)
        self._database.scrub()
