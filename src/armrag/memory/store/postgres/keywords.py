"""BM25 in PostgreSQL, whose own ranking ignores how rare a term is."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping

from armrag.memory.store.database import Session

_STEM = "coalesce((ts_lexize('stems', term))[1], term)"
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_TOO_LONG = re.compile(r"(\S{200})\S+")
_K1, _B, _LEAST_WEIGHT = 1.2, 0.75, 1e-6
"""As in FTS5."""
_SAMPLED = 1000
_SIZE = f"""
    SELECT greatest(count(*), (SELECT reltuples FROM pg_class WHERE oid = 'keywords'::regclass),
        CASE WHEN count(*) = {_SAMPLED} THEN (SELECT max(position) FROM keywords) END)::float8,
        greatest(avg(cardinality(terms)), 1)::float8
    FROM (SELECT terms FROM keywords LIMIT {_SAMPLED}) AS sampled
"""
_RANKED = f"""
    WITH asked AS MATERIALIZED (
        SELECT {_STEM} AS stem, max(weight) AS weight
        FROM unnest(?::text[], ?::float8[]) AS given (term, weight) GROUP BY 1
    )
    SELECT position, (
        SELECT sum(weight * found * {_K1 + 1}
            / (found + {_K1} * ({1 - _B} + {_B} * cardinality(terms) / ?::float8)))
        FROM asked, cardinality(array_positions(terms, stem)) AS found
    ) FROM keywords WHERE terms && ARRAY(SELECT stem FROM asked) ORDER BY 2 DESC, 1 LIMIT ?
"""
_HOLDING = f"""
    WITH asked AS MATERIALIZED (SELECT ARRAY(SELECT {_STEM} FROM unnest(?::text[]) AS term) AS run)
    SELECT position FROM keywords, asked WHERE terms @> run AND strpos(
        ' ' || array_to_string(terms, ' ') || ' ', ' ' || array_to_string(run, ' ') || ' '
    ) > 0 LIMIT ?
"""


class GinKeywords:
    """The `Keywords` of a PostgreSQL database."""

    def add(self, db: Session, terms: Iterable[tuple[int, str]]) -> None:
        rows = list(terms)
        db.run(
            f"INSERT INTO keywords SELECT position, ARRAY(SELECT {_STEM} "
            "FROM unnest(string_to_array(words, ' ')) AS term) "
            "FROM unnest(?::bigint[], ?::text[]) AS given (position, words)",
            [position for position, _ in rows],
            [_plain(words) for _, words in rows],
        )

    def delete(self, db: Session, positions: list[int], *, erase: bool) -> None:
        db.run("DELETE FROM keywords WHERE position IN ?", positions)

    def counts(self, db: Session, terms: list[str], most: int) -> list[int]:
        query = (
            "SELECT (SELECT count(*) FROM (SELECT 1 FROM keywords WHERE terms @> ARRAY[stem] "
            f"LIMIT ?) AS held) FROM (SELECT {_STEM} AS stem, place FROM unnest(?::text[]) "
            "WITH ORDINALITY AS given (term, place) OFFSET 0) AS asked ORDER BY place"
        )
        db.run("SET LOCAL enable_seqscan = off")  # the limit makes one look cheap
        return [count for (count,) in db.rows(query, most, [*map(_plain, terms)])]

    def holding(self, db: Session, phrase: str, most: int) -> list[int]:
        db.run("SET LOCAL enable_seqscan = off")
        return [position for (position,) in db.rows(_HOLDING, _plain(phrase).split(), most)]

    def ranked(
        self, db: Session, counts: Mapping[str, int], most: int | None
    ) -> list[tuple[int, float]]:
        ((size, length),) = db.rows(_SIZE)
        odds = (max(size - count, 0) + 0.5 for count in counts.values())
        weights = [
            max(_LEAST_WEIGHT, math.log(rest / (count + 0.5)))
            for rest, count in zip(odds, counts.values(), strict=True)
        ]
        return db.rows(_RANKED, [*map(_plain, counts)], weights, length, most)


def _plain(words: str) -> str:
    """Without Latin accents, and short enough for the index."""
    return _TOO_LONG.sub(r"\1", _ACCENTS.sub("", unicodedata.normalize("NFD", words)))
