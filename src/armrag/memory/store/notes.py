"""What is kept beside the entries: fits, templates and the taxonomy's counts."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from armrag.core.entries import Solution, solutions_in
from armrag.core.records import Fitted
from armrag.memory.store.database import count_change, create_collection
from armrag.memory.store.part import Part
from armrag.memory.store.rows import ENTRY, from_row, marks, to_json

_GROUPS = """
    WITH held AS (
        SELECT min(position) AS earliest, max(CASE
            WHEN origin = 'attempt' OR origin = 'feedback' AND model != '' THEN 1 ELSE 0
        END) AS solved
        FROM entries WHERE collection = ? AND kind = 'rationale' AND status = 'active'
            AND +owner IN ?
        GROUP BY problem
    ), failed AS (SELECT problem, "group" FROM unsolved WHERE collection = ?)
    SELECT "group", sum(size), sum(solved), sum(tried) FROM (
        SELECT "group", 1 AS size, solved,
            CASE WHEN problem IN (SELECT problem FROM failed) THEN 1 ELSE solved END AS tried
        FROM held JOIN entries ON position = earliest
        UNION ALL
        SELECT "group", 0, 0, 1 FROM failed WHERE NOT EXISTS (
            SELECT 1 FROM entries WHERE collection = ? AND problem = failed.problem
                AND +kind = 'rationale' AND status = 'active' AND +owner = ''
        )
    ) AS problems GROUP BY "group" ORDER BY count(*) DESC, "group"
"""


class Notes(Part):
    """All of it can be learnt again from the entries."""

    def fitted(self, retriever: str, known: Fitted | None) -> Fitted | None:
        """What a retriever has learnt: `known` itself, if that is still the latest."""
        chosen, key = "FROM fitted WHERE collection = ? AND retriever = ?", self._collection
        if known and self._read(
            f"SELECT 1 {chosen} AND changes = ?", key, retriever, known.version
        ):
            return known
        query = f"SELECT settings, parameters, changes {chosen}"
        for settings, parameters, version in self._read(query, key, retriever):
            return Fitted(json.loads(settings), parameters, version)
        return None

    def save_fitted(self, retriever: str, fitted: Fitted, groups: Mapping[str, str]) -> Fitted:
        """Replace that, and regroup entries by id. Returns it with its version."""
        name = self._collection
        with self._store.together() as db:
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
        """The problems that the model has failed at, whether or not it solved them later."""
        query = "SELECT problem FROM unsolved WHERE collection = ? ORDER BY problem"
        return [problem for (problem,) in self._read(query, self._collection)]

    def set_unsolved(self, groups: Mapping[str, str]) -> None:
        """Record the group of each problem that the model failed at. An owner's are not kept."""
        if self._owner:
            return
        with self._store.together() as db:
            create_collection(db, self._collection)
            db.run_many(
                "INSERT INTO unsolved VALUES (?, ?, ?) "
                'ON CONFLICT (collection, problem) DO UPDATE SET "group" = excluded."group"',
                ((self._collection, *pair) for pair in groups.items()),
            )

    def groups(self) -> list[tuple[str, int, int, int]]:
        """For each group: problems held, those that the model solved, and those that it tried."""
        return self._read(
            _GROUPS, self._collection, self._shown, self._collection, self._collection
        )

    def long_questions(self, most: int | None = None) -> list[Solution]:
        """The latest rationales that could hold a template, whoever's they are, oldest first."""
        query = (
            f"SELECT {ENTRY} FROM entries WHERE collection = ? AND length(question) >= 300 "
            "ORDER BY position DESC LIMIT ?"
        )
        return solutions_in(map(from_row, self._read(query, self._collection, most or 2**62)))[::-1]

    def templated(self, pieces: Iterable[int]) -> set[int]:
        """Those of some pieces of text that are known to belong to a template."""
        query = "SELECT piece FROM templates WHERE collection = ? AND piece IN ?"
        return {piece for (piece,) in self._read(query, self._collection, [*pieces])}

    def set_templated(self, added: Iterable[int], removed: Iterable[int]) -> None:
        """Change which pieces those are."""
        name = self._collection
        with self._store.together() as db:
            create_collection(db, name)
            db.run("DELETE FROM templates WHERE collection = ? AND piece IN ?", name, [*removed])
            statement = "INSERT INTO templates VALUES (?, ?) ON CONFLICT DO NOTHING"
            db.run_many(statement, ((name, piece) for piece in added))
