"""A MySQL or MariaDB database, queried inside read-only transactions that are never committed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

import pymysql

from armrag.core.errors import InputError
from armrag.tasks.sql.database import MAX_ROWS, Contents, Reader, Row, Snapshot, SqlData, Table
from armrag.tasks.sql.mysql_address import read_address
from armrag.tasks.sql.running.mysql.guard import refuse_side_effects
from armrag.tasks.sql.running.mysql.sessions import Server, Session, message_of
from armrag.tasks.sql.running.mysql.spelling import quote, sampled_as, values
from armrag.tasks.sql.running.shadowing import shadowed

_READABLE = """
    FROM information_schema.columns WHERE table_schema = database()
        AND privileges LIKE '%select%' AND upper(extra) NOT LIKE '%INVISIBLE%'"""
_COLUMNS = f"""
    SELECT table_name, column_name, column_type, collation_name {_READABLE}
    ORDER BY ordinal_position"""
_KEYS = """
    SELECT table_name, constraint_name, column_name, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = database() AND referenced_table_schema = database()
    ORDER BY constraint_name, ordinal_position"""
_VIEWS = """
    SELECT table_name, view_definition FROM information_schema.views
    WHERE table_schema = database()"""
_OWN_FUNCTIONS = """
    SELECT lower(routine_name) FROM information_schema.routines
    WHERE routine_type = 'FUNCTION' AND sql_data_access <> 'NO SQL' AND routine_schema <> 'sys'"""


class _MysqlSnapshot:
    def __init__(self, session: Session, seconds: float) -> None:
        self._session = session
        self._seconds = seconds

    def rows(self, query: str, most: int) -> list[Row]:
        refuse_side_effects(query)
        return self._session.read(query, most, self._seconds)

    def sample(self, table: Table, condition: str, most: int) -> list[Row]:
        columns = ", ".join(sampled_as(name, kind) for name, kind in table.columns)
        return self.rows(f"SELECT {columns} FROM {table.name} WHERE {condition}", most)

    @cached_property
    def views(self) -> dict[str, str]:
        """A view's query is empty to a user who lacks SHOW VIEW."""
        return {quote(name): query or "" for name, query in self.rows(_VIEWS, MAX_ROWS)}

    @contextmanager
    def copy(self, contents: Contents, seconds: float) -> Iterator[Reader]:
        copies = {t.name: values(t, rows, self._collations[t.name]) for t, rows in contents}

        def read(query: str, most: int) -> list[Row]:
            sql = shadowed(query, "mysql", copies, self.views, self._own_functions)
            refuse_side_effects(sql)
            return self._session.read(sql, most, seconds, has_keys=False)

        yield read

    @cached_property
    def _collations(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for table, column, _, collation in self.rows(_COLUMNS, MAX_ROWS):
            found[quote(table)][quote(column)] = collation
        return found

    @cached_property
    def _own_functions(self) -> set[str]:
        return {name for (name,) in self.rows(_OWN_FUNCTIONS, MAX_ROWS)}


class MysqlData(SqlData):
    """Each snapshot has a connection of its own, so nothing that a query sets can last."""

    dialect = "mysql"
    stamp_query = f"""
        SELECT count(*),
            sum(crc32(concat_ws(':', table_name, ordinal_position, column_name, column_type)))
        {_READABLE}"""

    def __init__(self, url: str, seconds: float) -> None:
        address = read_address(url)
        self.name, self._seconds = address.name, seconds
        try:
            self._server = Server(address, seconds)
        except (pymysql.Error, OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"Cannot connect to {self.name}: {message_of(error)}. Check the address. A memory "
                "never keeps the password, so give it in the address, in MYSQL_PWD or in ~/.my.cnf."
            ) from None
        self.product = "MariaDB" if self._server.is_mariadb else "MySQL"

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """One transaction, in which `now()` and the rows of InnoDB's tables stay the same."""
        with closing(Session(self._server)) as session:
            yield _MysqlSnapshot(session, self._seconds)

    def tables(self) -> list[Table]:
        """Each table and view that this user may read, with the columns that they may read."""
        columns, pairs, keys = defaultdict(list), defaultdict(list), defaultdict(list)
        with self.snapshot() as snapshot:
            for table, column, kind, _ in snapshot.rows(_COLUMNS, MAX_ROWS):
                columns[table].append((quote(column), kind))
            for table, key, own, parent, other in snapshot.rows(_KEYS, MAX_ROWS):
                pairs[table, key, parent].append((quote(own), quote(other)))
        for (table, _, parent), linked in pairs.items():
            ours, theirs = map(", ".join, zip(*linked, strict=True))
            keys[table].append(f"FOREIGN KEY ({ours}) REFERENCES {quote(parent)}({theirs})")
        return [Table(quote(name), columns[name], keys[name]) for name in sorted(columns)]
