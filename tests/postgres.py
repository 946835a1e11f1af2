"""A real PostgreSQL server on loopback. `make postgres` runs this too."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / ".tools/bin"
PASSWORD = "hunter2-secret"


class Server:
    def __init__(self, folder, port, password):
        self.folder, self.port, self.password = folder, port, password
        self._tools = (
            Path(shutil.which("initdb", path=TOOLS) or shutil.which("initdb")).resolve().parent
        )
        self._user, self._wrapper, self._numbers = None, [], count()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            if all(parent.stat().st_mode & 1 for parent in (*self._tools.parents, *folder.parents)):
                self._user = "nobody"
                shutil.chown(folder, self._user)
            else:
                self._wrapper = ["unshare", "--map-user=1000", "--map-group=1000"]

    def url(self, database="postgres"):
        return f"postgresql://owner:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self):
        if not (self.folder / "data").exists():
            (file := self.folder / "password").write_text(self.password)
            self._run("initdb", "-U", "owner", "-A", "scram-sha-256", "--pwfile", file, "-NEUTF8")
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories="
        if self._run("pg_ctl", "status", check=False).returncode:
            self._run("pg_ctl", "-w", "-o", options, "-l", self.folder / "log", "start")

    def stop(self, mode="immediate"):
        """By default as in a crash, with no checkpoint."""
        self._run("pg_ctl", "-m", mode, "stop")

    def new_database(self):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{next(self._numbers)}')}")
        return self.url(name)

    def _run(self, name, *words, check=True):
        command = [*self._wrapper, self._tools / name, "-D", self.folder / "data", *words]
        return subprocess.run(
            command, check=check, cwd=self.folder, user=self._user, stdout=subprocess.DEVNULL
        )


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def pooler(program, server, url, size):
    """A database's address through PgBouncer, which lends `size` connections by the transaction."""
    port, user = _free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses root too
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "users").write_text(f'"owner" "{server.password}"\n')
        Path(folder, "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {size}\nserver_round_robin = 1\nquery_wait_timeout = 20\n"
        )
        with subprocess.Popen([program, "-q", "pooler.ini"], cwd=folder, user=user) as process:
            try:
                while not _listens(port):
                    assert process.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def temporary_server():
    port = _free_port()
    with tempfile.TemporaryDirectory() as folder:
        (server := Server(Path(folder), port, PASSWORD)).start()
        try:
            yield server
        finally:
            server.stop()


if __name__ == "__main__":
    (home := Path(sys.argv[2]).resolve()).mkdir(0o700, exist_ok=True)
    known = home / "password"
    secret = known.read_text() if known.exists() else secrets.token_hex(12)
    lasting = Server(home, int(os.environ.get("PGPORT", 54329)), secret)
    if sys.argv[1] == "start":
        lasting.start()
        print(f"export ARMRAG_MEMORY={lasting.url()}")
    else:
        lasting.stop("fast")
