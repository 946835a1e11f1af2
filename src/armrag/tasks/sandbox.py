"""Run a model's Python in a limited child process, confined by bubblewrap or else by Landlock."""

import json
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

from armrag.core.errors import InputError

_MEMORY_BYTES = 1 << 30
_OUTPUT_BYTES = 1 << 20
_SCRATCH_BYTES = 64 << 20
_TRIAL_SECONDS = 60
_SYSTEM = ("/etc/ld.so.cache", "/etc/alternatives")
# Not the whole of a prefix, since /usr/src or a virtual environment's folder may hold a project.
_INSTALLED = ("bin", "lib", "lib32", "lib64", "libexec", "share/zoneinfo", "pyvenv.cfg")
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"}

# More children than cores would turn slow but right programs into time-outs.
_running = threading.Semaphore(os.cpu_count() or 1)


def confinement(*, is_waived: bool) -> tuple[str, ...]:
    """The command that keeps a program from the user's files, the network and other processes."""
    if os.name != "posix":
        raise InputError("The tests verifier needs Linux or macOS. On Windows, use WSL.")
    command = _isolation(shutil.which("bwrap"))
    if not (command or is_waived):
        raise InputError(
            "The tests verifier cannot confine the model's code here, so that code could reach "
            "your files and the network. Use Linux with the bubblewrap package, or with Landlock "
            "(5.13 or later, on x86-64 or ARM64). On a machine where you have nothing to lose, "
            "such as a throwaway container, pass --verifier tests:unconfined."
        )
    return command


def run_tests(
    code: str, tests: str, entry_point: str, seconds: float, confined_by: tuple[str, ...]
) -> tuple[bool | None, str]:
    """Whether `code` passes `tests`, and if not, why."""
    # Exiting with status 0 is no proof of having reached the last test; printing this is.
    proof = secrets.token_hex(16)
    task = {
        "code": code, "tests": tests, "entry_point": entry_point, "proof": proof,
        "memory": _MEMORY_BYTES, "output": _OUTPUT_BYTES, "seconds": int(seconds) + 2,
    }  # fmt: skip
    child = Path(__file__).with_name("sandbox_child.py").read_text(encoding="utf-8")
    with (
        _running,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        tempfile.TemporaryFile() as output,
    ):
        process = subprocess.Popen(
            [*confined_by, sys.executable, "-I", "-X", "utf8", "-c", child],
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
def _isolation(bwrap: str | None) -> tuple[str, ...]:
    """The first way of confining that works here, or nothing."""
    if sys.platform != "linux":
        return ()
    launcher = str(Path(__file__).with_name("landlock.py"))
    landlock = (sys.executable, "-I", "-S", launcher, *_readable(), "--")
    return next(filter(_works, [_bubblewrap(bwrap), landlock] if bwrap else [landlock]), ())


def _bubblewrap(bwrap: str) -> tuple[str, ...]:
    command = [bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    command += ["--dev", "/dev", "--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp"]
    for path in _readable():
        command += ["--ro-bind-try", path, path]
    return (*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp")


def _readable() -> list[str]:
    """The system's programs and libraries, and Python's."""
    python = (sys.prefix, sys.base_prefix, Path(sys.executable).resolve().parents[1])
    prefixes = ("/", "/usr", "/usr/local", *python)
    paths = {str(Path(prefix, part)) for prefix in prefixes for part in _INSTALLED}
    return sorted(filter(os.path.exists, paths.union(_SYSTEM)))


def _works(command: tuple[str, ...]) -> bool:
    with tempfile.TemporaryDirectory() as scratch, suppress(OSError, subprocess.TimeoutExpired):
        trial = subprocess.run(
            [*command, sys.executable, "-I", "-c", "import resource"],
            capture_output=True,
            cwd=scratch,
            env=_ENVIRONMENT,
            timeout=_TRIAL_SECONDS,
        )
        return trial.returncode == 0
    return False
