"""Tell a DuckDB file from any other."""

import subprocess
import sys
from pathlib import Path

_HEADERS, _SMALLEST_BLOCK = 3 * 4096, 16_384
_READ_MARK = "import sys; sys.exit(open(sys.argv[1], 'rb').read(12)[8:] != b'DUCK')"


def is_duckdb(path: Path) -> bool:
    """By its header, whatever its suffix.

    Closing a file drops every lock that this process has on it, and the application may have this
    database open. So another process reads the header, if the file has a size that DuckDB's can.
    """
    try:
        if path.stat().st_size % _SMALLEST_BLOCK != _HEADERS:
            return False
    except (OSError, ValueError):
        return False
    command = [sys.executable, "-I", "-S", "-c", _READ_MARK, str(path)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
