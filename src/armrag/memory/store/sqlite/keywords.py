"""Keyword search in SQLite, which FTS5 does."""

from collections.abc import Iterable, Mapping

from armrag.memory.store.database import Session


class Fts5Keywords:
    """The `Keywords` of a SQLite file."""

    def add(self, db: Session, terms: Iterable[tuple[int, str]]) -> None:
        db.run_many("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", terms)

    def delete(self, db: Session, positions: list[int], *, erase: bool) -> None:
        db.run("DELETE FROM keywords WHERE rowid IN ?", positions)
        if erase:  # a deletion only adds tombstones
            db.run("INSERT INTO keywords (keywords) VALUES ('rebuild')")

    def counts(self, db: Session, terms: list[str], most: int) -> list[int]:
        query = "SELECT count(*) FROM (SELECT 1 FROM keywords WHERE keywords MATCH ? LIMIT ?)"
        return [db.rows(query, f'"{term}"', most)[0][0] for term in terms]

    def holding(self, db: Session, phrase: str, most: int) -> list[int]:
        query = "SELECT rowid FROM keywords WHERE keywords MATCH ? LIMIT ?"
        return [position for (position,) in db.rows(query, f'"{phrase}"', most)]

    def ranked(
        self, db: Session, counts: Mapping[str, int], most: int | None
    ) -> list[tuple[int, float]]:
        query = "SELECT rowid, -bm25(keywords) FROM keywords WHERE keywords MATCH ?"
        either = " OR ".join(f'"{term}"' for term in counts)
        return db.rows(f"{query} ORDER BY 2 DESC, 1 LIMIT ?", either, most or -1)
