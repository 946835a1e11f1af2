"""Run a model's Python in a limited child process, inside bubblewrap where that works."""

import json
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from armrag.errors import InputError

_log = logging.getLogger(__name__)

_MEMORY_BYTES = 1 << 30
_OUTPUT_BYTES = 1 << 20
_SCRATCH_BYTES = 64 << 20
_SYSTEM = ("/usr", "/bin", "/lib", "/lib32", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"}

# More children than cores would turn slow but right programs into time-outs.
_running = threading.Semaphore(os.cpu_count() or 1)


def run_tests(code: str, tests: str, entry_point: str, seconds: float) -> tuple[bool | None, str]:
    """Whether `code` passes `tests`, and if not, why."""
    if os.name != "posix":
        raise InputError("The tests verifier needs Linux or macOS. On Windows, use WSL.")
    # Exiting with status 0 is no proof of having reached the last test; printing this is.
    proof = secrets.token_hex(16)
    task = {
        "code": code, "tests": tests, "entry_point": entry_point, "proof": proof,
        "memory": _MEMORY_BYTES, "output": _OUTPUT_BYTES, "seconds": int(seconds) + 2,
    }  # fmt: skip
    child = Path(__file__).with_name("sandbox_child.py").read_text(encoding="utf-8")
    with _running, tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [*_isolation(), sys.executable, "-I", "-X", "utf8", "-c", child],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=scratch,
            env=_ENVIRONMENT,
            start_new_session=True,
        )
        try:
            process.communicate(json.dumps(task).encode(), timeout=seconds)
        except subprocess.TimeoutExpired:
            return None, f"the code ran for over {seconds:g} s"
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        output.seek(0)
        printed = output.read(_OUTPUT_BYTES)
    if len(printed) >= _OUTPUT_BYTES:
        return None, f"the code printed over {_OUTPUT_BYTES >> 20} MB"
    _, reported, report = printed.decode(errors="replace").rpartition(f"{proof} ")
    outcome, _, reason = report.partition("\n")[0].partition(" ")
    if not reported:
        return False, "the code ended before its tests did"
    return {"passed": True, "failed": False}.get(outcome), reason


@cache
def _isolation() -> tuple[str, ...]:
    """The bubblewrap command: no network, no other processes, and only Python's own files."""
    if bwrap := shutil.which("bwrap"):
        command = [bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        command += ["--dev", "/dev", "--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp"]
        python = {sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parents[1])}
        for folder in (*_SYSTEM, *sorted(python - {"/"})):
            command += ["--ro-bind-try", folder, folder]
        command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
        trial = subprocess.run(
            [*command, sys.executable, "-I", "-c", ""], capture_output=True, env=_ENVIRONMENT
        )
        if trial.returncode == 0:
            return tuple(command)
    _log.warning(
        "bubblewrap is missing or cannot run here, so the model's code can reach your files and "
        "the network. On Linux, install the bubblewrap package."
    )
    return ()
