"""A real MariaDB server on loopback. To try MySQL instead, set TEST_MYSQLD to its mysqld."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pymysql
from pymysql.constants import CLIENT

PASSWORD = "hunter2-secret@é"
_SMALL = ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M"]


class Server:
    def __init__(self, folder, port):
        self.folder, self.port, self._numbers = folder, port, count()

    def url(self, database, user="owner"):
        return f"mysql://{user}:{quote(PASSWORD)}@127.0.0.1:{self.port}/{database}"

    def run(self, script, database=None):
        """As root. It gives the last statement's rows."""
        connection = pymysql.connect(
            unix_socket=str(self.folder / "socket"),
            user="root",
            database=database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )
        with connection, connection.cursor() as cursor:
            cursor.execute(script)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            return list(rows)

    def new_database(self, script):
        name = f"d{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name}; USE {name}; {script}")
        return name


@contextmanager
def temporary_server(program, port):
    """Its user `owner` may do anything, so only armrag holds a query back."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        common = ["--no-defaults", f"--datadir={folder / 'data'}"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        if mysqld := os.environ.get("TEST_MYSQLD"):
            install, start = [mysqld, *common, "--initialize-insecure"], [mysqld, *common]
            start.append("--mysqlx=OFF")
        else:
            start = [program("mariadbd", "mariadb"), *common, *_SMALL]
            install = [program("mariadb-install-db", "mariadb"), *common, *_SMALL]
            install += ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
        subprocess.run(install, check=True, capture_output=True)
        start += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder / 'socket'}"]
        start += ["--secure-file-priv=", "--skip-name-resolve", "--skip-log-bin"]
        with subprocess.Popen(start, stderr=subprocess.DEVNULL) as process:
            try:
                while not (folder / "socket").exists():
                    assert process.poll() is None, "the server did not start"
                    time.sleep(0.02)
                (server := Server(folder, port)).run(
                    f"CREATE USER owner IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO owner"
                )
                yield server
            finally:
                process.kill()
