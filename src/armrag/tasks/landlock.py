"""Confine this process with Landlock and seccomp, which need no privileges, and run a command.

Usage: python -I -S landlock.py READABLE_PATH... -- COMMAND...
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REMOVE, _MAKE_DIR, _MAKE_FILE, _MOVE, _TRUNCATE = 0x30, 0x80, 0x100, 0x2000, 0x4000
# No links or devices: armrag, which is not confined, later deletes this folder.
_SCRATCH = (
    _READ_FILE | _READ_DIR | _WRITE_FILE | _REMOVE | _MAKE_DIR | _MAKE_FILE | _MOVE | _TRUNCATE
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_FIRST_WITH_SCOPES, _SIGNALS = 6, 2
_DIE_WITH_PARENT, _SET_SECCOMP, _NO_NEW_PRIVILEGES = 1, 22, 38
_SIGKILL, _FILTER_MODE, _CAPABILITIES_VERSION = 9, 2, 0x20080522


def version() -> int:
    """The version of Landlock that this kernel offers."""
    return _call("syscall", _CREATE_RULESET, 0, 0, 1)


def confine(readable: list[str], abi: int, seccomp_filter: Callable[..., bytes]) -> None:
    """From now on, only read `readable`, and write only in the working folder."""
    program = seccomp_filter(os.uname().machine, guards_signals=abi < _FIRST_WITH_SCOPES)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))
    _call("prctl", _DIE_WITH_PARENT, _SIGKILL, 0, 0, 0)
    _restrict_files(readable, abi)
    steps = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    _call("prctl", _SET_SECCOMP, _FILTER_MODE, described, 0, 0)


def _restrict_files(readable: list[str], abi: int) -> None:
    known = (1 << min(12 + abi, 15)) - 1  # versions 2 and 3 each added a right
    wanted = struct.pack("QQQ", known, 0, _SIGNALS if abi >= _FIRST_WITH_SCOPES else 0)
    ruleset = _call("syscall", _CREATE_RULESET, wanted, len(wanted), 0)
    rights = {".": _SCRATCH} | dict.fromkeys(_DEVICES, _READ_FILE | _WRITE_FILE)
    for path in readable:
        rights[path] = _EXECUTE | _READ_FILE | (_READ_DIR if os.path.isdir(path) else 0)
    for path in filter(os.path.exists, rights):
        rule = struct.pack("=Qi", rights[path] & known, os.open(path, os.O_PATH))
        _call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _call(name: str, *arguments: int | bytes) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    # Importing it through the package would load all of armrag for each reply.
    sys.path.append(os.path.dirname(__file__))
    from system_calls import seccomp_filter  # type: ignore[import-not-found]

    split = sys.argv.index("--")
    confine(sys.argv[1:split], version(), seccomp_filter)
    os.execv(sys.argv[split + 1], sys.argv[split + 1 :])
