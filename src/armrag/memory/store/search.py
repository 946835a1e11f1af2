"""Search a collection by vector, by keyword or at random.

Each search proposes candidates, and the database then says which of them are in scope. So an
index need know nothing of deletions, retirements or filters, whichever process made them.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, reduce
from math import log

import numpy as np

from armrag.core.answers import Hit
from armrag.core.entries import Entry, Solution, solutions_in
from armrag.core.errors import InputError
from armrag.core.records import Kind, Vectors
from armrag.core.terms import terms
from armrag.memory.store.database import INDEXED_FROM, Positions, Row, Session
from armrag.memory.store.matrix import Matrix, best_first
from armrag.memory.store.part import Part
from armrag.memory.store.rows import ENTRY, from_blobs, from_row
from armrag.memory.store.scope import Scope
from armrag.memory.store.tags import wanted_tags

_MOST_QUERY_TERMS = 512
_MOST_MATCHES = 30_000
"""A large collection leaves out a query's commonest terms, until their matches are this few."""
_MOST_RARE_MATCHES = 2000
"""The same where vectors are searched too, and speak for the common terms."""
_FAVOURED = 20
"""How many of the entries with the highest bonuses have their vectors compared."""
_SPARE = 3
"""Candidates beyond k, which exact scores may promote."""
_DEEPEST = 1000
"""If so many candidates are not enough, every entry in scope is compared."""
_NARROW = 5000
"""A filter that so few entries pass has them all compared from the start."""

_Proposer = Callable[[int, "Positions | None"], "Positions"]
"""Given a depth, and perhaps the only positions allowed, the best candidates."""
_Scorer = Callable[[list[Row]], Sequence[float]]


class SearchCache:
    """What searches keep of the database. Every owner's view shares it."""

    def __init__(self, collection: str, kinds: Iterable[Kind]) -> None:
        self.matrices = {kind: Matrix(collection, kind) for kind in kinds}
        self.covered = dict.fromkeys(self.matrices, 0)
        self.state: Row = ()
        self.term_counts: dict[str, int] = {}
        self.counted_at, self.lock = 0, threading.Lock()

    def clear(self) -> None:
        """Hold no vectors."""
        self.state = ()
        for matrix in self.matrices.values():
            matrix.clear()


class Search(Part):
    """Each search returns at most one entry for each problem."""

    @property
    def _cache(self) -> SearchCache:
        return self._store.search_cache

    def nearest(self, vector: Vectors, k: int, scope: Scope) -> list[Hit]:
        """The best entries by inner product. An index may miss a few, but its scores are exact."""
        return self.favouring({}, vector, k, scope)

    def favouring(
        self, bonuses: Mapping[int, float], vector: Vectors, k: int, scope: Scope
    ) -> list[Hit]:
        """`nearest`, with a bonus added to the scores at some positions."""

        def propose(depth: int, among: "Positions | None") -> Positions:
            parts = [self._cache.matrices[kind].nearest(vector, depth, among) for kind in kinds]
            parts += [self._indexes[kind].nearest(db, vector, depth, among) for kind in indexed]
            if len(parts) == 1:
                return parts[0][0]
            # One ranking, or a source whose best are out of scope would lose to another's worst.
            positions, scores = map(np.concatenate, zip(*parts, strict=True))
            return np.asarray(positions[best_first(scores, depth)])

        def score(rows: list[Row]) -> list[float]:
            scores = np.einsum("ij,j->i", from_blobs([row[2] for row in rows]), vector).tolist()
            return [own + bonuses.get(row[0], 0) for row, own in zip(rows, scores, strict=True)]

        with self._current(vector) as db:
            kinds = [
                kind for kind in self._kinds(scope) if len(self._cache.matrices[kind].positions)
            ]
            indexed = [kind for kind in self._kinds(scope) if self._cache.covered[kind]]
            if not (kinds or indexed):
                return []
            favoured = self._favoured(db, bonuses, max(k, _FAVOURED), scope)
            return self._hits(db, propose, score, k, scope, favoured)

    def cosines(
        self, vector: Vectors, scope: Scope, ids: Sequence[str] | None = None
    ) -> tuple[list[str], Vectors]:
        """The id and cosine of every rationale, or of some, with no limit to one a problem."""
        clause, values = self._condition(scope)
        with self._current(vector) as db:
            matrix = self._cache.matrices[kind := scope.kind or "rationale"]
            if ids is None and not self._cache.covered[kind]:
                places = np.flatnonzero(np.isin(matrix.positions, self._allowed(db, scope)))
                names = [matrix.ids[at] for at in places.tolist()]
                return names, _cosines(matrix.vectors, vector)[places]
            query = f"SELECT id, problem, vector FROM entries WHERE collection = ? AND {clause}"
            query, values = (
                (query, values) if ids is None else (f"{query} AND id IN ?", [*values, [*ids]])
            )
            rows = db.rows(query, self._collection, *values)
        if not (rows := [row for row in rows if row[1] not in scope.hidden]):
            return [], np.empty(0, np.float32)
        return [row[0] for row in rows], _cosines(from_blobs([row[2] for row in rows]), vector)

    def solutions(self, scope: Scope, most: int) -> list[tuple[str, str, int]]:
        """The newest in scope, but for `hidden`: each one's id, problem and closeness.

        That is greatest for the owner's own, and then for what was taught under the instructions.
        """
        clause, values = self._condition(replace(scope, kind="rationale"))
        query = (
            "SELECT id, problem, owner, instructions FROM entries "
            f"WHERE collection = ? AND {clause} ORDER BY position DESC LIMIT ?"
        )
        return [
            (name, problem, 2 * bool(owner) + (instructions == (scope.instructions or "")))
            for name, problem, owner, instructions in self._read(
                query, self._collection, *values, most
            )
        ]

    def changes(self) -> tuple[int, int]:
        """How often the collection has changed, and how often by more than growing."""
        query = "SELECT changes, rewrites FROM collections WHERE name = ?"
        changes, rewrites = next(iter(self._read(query, self._collection)), (0, 0))
        return changes, rewrites

    def size(self, kind: Kind) -> int:
        """How many of that kind are active. It is quick, and only rough once they are indexed."""
        with self._current() as db:
            if not self._cache.covered[kind]:
                return len(self._cache.matrices[kind].positions)
            return self._indexes[kind].size(db) + len(self._cache.matrices[kind].positions)

    def sample(self, seed: int, k: int, scope: Scope) -> list[Hit]:
        """Entries drawn at random."""
        with self._database.reading() as db:
            allowed = self._allowed(db, scope)
            draws = np.random.default_rng(seed).random(len(allowed), np.float32)
            order = allowed[np.argsort(-draws)]

            def score(rows: list[Row]) -> list[float]:
                return [*draws[np.searchsorted(allowed, [row[0] for row in rows])].tolist()]

            return self._hits(db, lambda depth, _: order[:depth], score, k, scope)

    def matching(self, text: str, k: int, scope: Scope) -> list[Hit]:
        """The best entries by BM25, among those that share a word with `text`."""
        if not (words := list(dict.fromkeys(terms(text)))[:_MOST_QUERY_TERMS]):
            return []
        with self._cache.lock, self._database.reading() as db:
            counts = self._counts(db, words)
            if not (rarest := sorted(filter(counts.get, counts), key=counts.__getitem__)):
                return []
            within = np.cumsum([counts[word] for word in rarest]) <= _MOST_MATCHES
            if self._cache.counted_at >= INDEXED_FROM and not within.all():
                rare = {word: counts[word] for word in rarest[: max(1, within.sum())]}
                if len(hits := self._matching(db, rare, k, scope)) == k:
                    return hits
            return self._matching(db, counts, k, scope)

    def word_shares(self, text: str) -> dict[int, float]:
        """By position, BM25 for the text's rarer words, as a share of that for all its words."""
        words = list(dict.fromkeys(terms(text)))[:_MOST_QUERY_TERMS]
        with self._cache.lock, self._database.reading() as db:
            counts, size = self._counts(db, words), self._cache.counted_at
            rarest = sorted(filter(counts.get, counts), key=counts.__getitem__)
            within = np.cumsum([counts[word] for word in rarest]) <= _MOST_RARE_MATCHES
            rare = {word: counts[word] for word in rarest[: within.sum()]}
            whole = sum(log((size + 1) / (count + 0.5)) for count in counts.values())
            found = self._database.keywords.ranked(db, rare, None) if rare else []
        return {position: score / max(1, whole) for position, score in found}

    def holding(self, phrases: Sequence[str], scope: Scope, most: int) -> dict[int, Entry]:
        """By position, the entries with any of some runs of terms, unless there are too many."""
        with self._database.reading() as db:
            keywords = self._database.keywords
            found = {at for each in phrases for at in keywords.holding(db, each, _DEEPEST + 1)}
            if len(found) > _DEEPEST or len(own := self._in_scope(db, [*found], scope)) > most:
                return {}
            rows = db.rows(f"SELECT position, {ENTRY} FROM entries WHERE position IN ?", own)
        return {row[0]: from_row(row) for row in rows}

    def _favoured(
        self, db: Session, bonuses: Mapping[int, float], count: int, scope: Scope
    ) -> list[int]:
        """The positions in scope with the highest bonuses."""
        ranked = sorted(bonuses, key=lambda position: -bonuses[position])
        found = self._in_scope(db, ranked[:count], scope) if ranked else []
        if len(found) < count < len(ranked):
            found += self._in_scope(db, ranked[count:], scope)
        return found[:count]

    def _in_scope(self, db: Session, positions: list[int], scope: Scope) -> list[int]:
        """Those that are in scope, in the same order."""
        clause, values = self._condition(scope)
        query = "SELECT position, problem FROM entries WHERE position IN ? AND +collection = ?"
        rows = db.rows(f"{query} AND {clause}", positions, self._collection, *values)
        kept = {position for position, problem in rows if problem not in scope.hidden}
        return [position for position in positions if position in kept]

    def _matching(self, db: Session, counts: dict[str, int], k: int, scope: Scope) -> list[Hit]:
        scores: dict[int, float] = {}

        @cache
        def ranked(most: int | None) -> Positions:
            scores.update(rows := self._database.keywords.ranked(db, counts, most))
            return np.array([position for position, _ in rows], np.int64)

        def propose(depth: int, among: "Positions | None") -> Positions:
            order = ranked(_DEEPEST if among is None else None)
            return (order if among is None else order[np.isin(order, among)])[:depth]

        return self._hits(db, propose, lambda rows: [scores[row[0]] for row in rows], k, scope)

    def _counts(self, db: Session, words: list[str]) -> dict[str, int]:
        """Common terms' counts are kept until the memory has grown by a tenth."""
        ((last,),) = db.rows("SELECT coalesce(max(position), 0) FROM entries")
        if not self._cache.counted_at <= last <= 1.1 * self._cache.counted_at:
            self._cache.term_counts, self._cache.counted_at = {}, last
        known = self._cache.term_counts
        others = [word for word in words if word not in known]
        counted = self._database.keywords.counts(db, others, _MOST_MATCHES + 1)
        new = dict(zip(others, counted, strict=True))
        known |= {word: count for word, count in new.items() if count > _DEEPEST}
        return {word: known.get(word) or new[word] for word in words}

    @contextmanager
    def _current(self, vector: "Vectors | None" = None) -> Iterator[Session]:
        """A view with which the matrices and indexes agree."""
        with self._cache.lock, self._database.reading() as db:
            query = "SELECT changes, rewrites, query_probe, passage_probe FROM collections"
            (state,) = db.rows(f"{query} WHERE name = ?", self._collection) or [(0, 0, None, None)]
            if vector is not None and state[2] and 4 * len(vector) != len(state[2]):
                raise InputError(
                    f"The query has {len(vector)} numbers, and this collection's vectors have "
                    f"{len(state[2]) // 4}. Use the collection's encoder."
                )
            if state != self._cache.state or not all(i.is_sound() for i in self._indexes.values()):
                before, self._cache.state = self._cache.state, ()
                for kind, matrix in self._cache.matrices.items():
                    if state[2:] != before[2:]:
                        matrix.clear()
                    covered = self._cache.covered[kind] = self._indexes[kind].refresh(db)
                    matrix.refresh(db, covered, only_added=state[1:] == before[1:])
                    self._indexes[kind].follow()
                self._cache.state = state
            yield db

    def _kinds(self, scope: Scope) -> list[Kind]:
        return [scope.kind] if scope.kind else [*self._indexes]

    def _hits(
        self,
        db: Session,
        propose: _Proposer,
        score: _Scorer,
        k: int,
        scope: Scope,
        also: Sequence[int] = (),
    ) -> list[Hit]:
        """Ask for more candidates until k problems are in scope, or none is left.

        Those at the positions `also` then compete with them.
        """
        clause, values = self._condition(scope)
        query = (
            f"SELECT position, problem, vector, {ENTRY} FROM entries "
            f"WHERE position IN ? AND +collection = ? AND {clause} ORDER BY position"
        )
        depth, among = k + max(_SPARE, len(also)), self._narrowed(db, scope)
        while True:
            if among is None and depth > _DEEPEST:
                among = self._allowed(db, scope)
            candidates = propose(depth, among)
            rows = db.rows(query, candidates.tolist(), self._collection, *values)
            is_short = len(candidates) < depth
            if len({row[1] for row in rows} - scope.hidden) >= k or (
                is_short and among is not None
            ):
                break
            if is_short:  # a graph may not reach every entry
                among = self._allowed(db, scope)
            else:
                depth *= 4
        rows += db.rows(query, [*also], self._collection, *values) if also else []
        scored = zip(rows, score(rows) if rows else (), strict=True)
        best: dict[str, tuple[Row, float]] = {}
        for row, found in sorted(scored, key=lambda pair: -pair[1]):
            if len(best) < k and row[1] not in scope.hidden:
                best.setdefault(row[1], (row, found))
        return self._with_corrections(db, best, scope)

    def _with_corrections(
        self, db: Session, best: dict[str, tuple[Row, float]], scope: Scope
    ) -> list[Hit]:
        """For each problem, the entry that best speaks for it."""
        hits = {problem: Hit(from_row(row), found) for problem, (row, found) in best.items()}
        if problems := [
            problem for problem, hit in hits.items() if isinstance(hit.entry, Solution)
        ]:
            clause, values = self._condition(scope)
            query = (
                f"SELECT problem, {ENTRY} FROM entries WHERE collection = ? AND problem IN ? "
                f"AND {clause} ORDER BY +position"
            )
            rows = db.rows(query, self._collection, problems, *values)
            for problem in problems:
                alike = solutions_in(from_row(row) for row in rows if row[0] == problem)
                hits[problem] = Hit(_foremost(alike, scope), hits[problem].score)
        return [*hits.values()]

    def _condition(self, scope: Scope) -> tuple[str, list[object]]:
        """A clause, and its values, for whether one entry is in scope but for `hidden`."""
        clause, values = self._under(scope)
        clause += " AND +owner IN ?" + " AND +kind = ?" * bool(scope.kind)
        has_tag = " AND EXISTS (SELECT 1 FROM tags WHERE tag IN ? AND position = entries.position)"
        tags = wanted_tags(self._collection, scope.where)
        values += [self._shown, *filter(None, [scope.kind]), *tags]
        return clause + has_tag * len(tags), values

    def _under(self, scope: Scope) -> tuple[str, list[object]]:
        if scope.instructions is None:
            return "status = 'active'", []
        return "status = 'active' AND instructions IN ?", [["", scope.instructions]]

    def _narrowed(self, db: Session, scope: Scope, most: int = _NARROW) -> "Positions | None":
        """The entries that pass those keys of the filter which at most `most` pass, if any."""
        query = "SELECT position FROM tags WHERE tag IN ? LIMIT ?"
        found = [db.rows(query, t, most + 1) for t in wanted_tags(self._collection, scope.where)]
        narrow = [_positions(rows) for rows in found if len(rows) <= most]
        return reduce(np.intersect1d, narrow) if narrow else None

    def _allowed(self, db: Session, scope: Scope) -> Positions:
        """Every entry in scope, in order."""
        clause, values = self._under(scope)
        query = "SELECT position FROM entries WHERE collection = ? AND owner IN ? AND kind IN ?"
        key = (self._collection, self._shown, self._kinds(scope))
        allowed = np.sort(_positions(db.rows(f"{query} AND {clause}", *key, *values)))
        if (tagged := self._narrowed(db, scope, 2**62)) is not None:
            allowed = np.intersect1d(allowed, tagged)
        query = "SELECT position FROM entries WHERE collection = ? AND problem IN ?"
        hidden = db.rows(query, self._collection, [*scope.hidden]) if scope.hidden else []
        return allowed[~np.isin(allowed, _positions(hidden))]


def _foremost(entries: list[Solution], scope: Scope) -> Solution:
    """The owner's own comes first, and then one that was taught under the asker's instructions.

    Among those, it is a person's latest word, unless all that people did was approve a reply
    where an import or a reference had already settled the matter.
    """

    def closeness(entry: Solution) -> tuple[bool, bool]:
        return bool(entry.owner), entry.instructions == (scope.instructions or "")

    closest = max(map(closeness, entries))
    entries = [entry for entry in entries if closeness(entry) == closest]
    said = [entry for entry in entries if entry.origin == "feedback"]
    others = [entry for entry in entries if entry.origin != "feedback"]
    is_settled = any(e.answer or e.origin == "imported" for e in others)
    is_only_approved = all(entry.model for entry in said)
    return others[0] if not said or (is_settled and is_only_approved) else said[-1]


def _positions(rows: list[Row]) -> Positions:
    return np.fromiter((row[0] for row in rows), np.int64, len(rows))


def _cosines(rows: Vectors, vector: Vectors) -> Vectors:
    if not len(rows):
        return np.empty(0, np.float32)
    squares = np.einsum("ij,ij->i", rows, rows) * (vector @ vector)
    cosines: Vectors = rows @ vector / np.sqrt(squares.clip(1e-24))
    return cosines
