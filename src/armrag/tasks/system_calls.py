"""A seccomp filter for what Landlock leaves open. A call that is not listed here does not exist.

Left out on purpose: chmod, chown, utime, truncate and extended attributes, which would reach any
file; setsid and setpgid, which would outlast the time limit; and all that touches other processes.
"""

import errno
import os
import struct

_MACHINES = ("x86_64", "aarch64")
_ARCHITECTURES = (0xC000003E, 0xC00000B7)
# Each call's number on those machines, from the kernel's unistd.h.
_CALLS: dict[str, tuple[int, int | None]] = {
    "read": (0, 63), "write": (1, 64), "readv": (19, 65), "writev": (20, 66), "pread64": (17, 67),
    "pwrite64": (18, 68), "lseek": (8, 62), "close": (3, 57), "close_range": (436, 436),
    "dup": (32, 23), "dup2": (33, None), "dup3": (292, 24), "pipe": (22, None), "pipe2": (293, 59),
    "open": (2, None), "openat": (257, 56), "fcntl": (72, 25), "ioctl": (16, 29),
    "ftruncate": (77, 46), "fsync": (74, 82), "fdatasync": (75, 83), "sendfile": (40, 71),
    "stat": (4, None), "lstat": (6, None), "fstat": (5, 80), "newfstatat": (262, 79),
    "statx": (332, 291), "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439),
    "readlink": (89, None), "readlinkat": (267, 78), "getdents64": (217, 61), "getcwd": (79, 17),
    "chdir": (80, 49), "fchdir": (81, 50), "umask": (95, 166), "mkdir": (83, None),
    "mkdirat": (258, 34), "rmdir": (84, None), "unlink": (87, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276), "mmap": (9, 222),
    "munmap": (11, 215), "mremap": (25, 216), "mprotect": (10, 226), "madvise": (28, 233),
    "msync": (26, 227), "brk": (12, 214), "futex": (202, 98), "set_tid_address": (218, 96),
    "set_robust_list": (273, 99), "rseq": (334, 293), "arch_prctl": (158, None), "clone": (56, 220),
    "fork": (57, None), "vfork": (58, None), "execve": (59, 221), "wait4": (61, 260),
    "waitid": (247, 95), "exit": (60, 93), "exit_group": (231, 94), "kill": (62, 129),
    "tgkill": (234, 131), "prlimit64": (302, 261), "getrlimit": (97, 163), "setrlimit": (160, 164),
    "getrusage": (98, 165), "times": (100, 153), "sysinfo": (99, 179), "uname": (63, 160),
    "getrandom": (318, 278), "sched_yield": (24, 124), "sched_getaffinity": (204, 123),
    "getpid": (39, 172), "getppid": (110, 173), "gettid": (186, 178), "getpgrp": (111, None),
    "getuid": (102, 174), "geteuid": (107, 175), "getgid": (104, 176), "getegid": (108, 177),
    "getgroups": (115, 158), "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139), "rt_sigsuspend": (130, 133), "rt_sigtimedwait": (128, 137),
    "sigaltstack": (131, 132), "restart_syscall": (219, 128), "pause": (34, None),
    "alarm": (37, None), "setitimer": (38, 103), "getitimer": (36, 102),
    "clock_gettime": (228, 113), "clock_getres": (229, 114), "clock_nanosleep": (230, 115),
    "nanosleep": (35, 101), "gettimeofday": (96, 169), "time": (201, None), "poll": (7, None),
    "ppoll": (271, 73), "select": (23, None), "pselect6": (270, 72), "epoll_create1": (291, 20),
    "epoll_ctl": (233, 21), "epoll_wait": (232, None), "epoll_pwait": (281, 22),
    "eventfd2": (290, 19), "socket": (41, 198), "socketpair": (53, 199), "sendto": (44, 206),
    "recvfrom": (45, 207), "shutdown": (48, 210), "getsockname": (51, 204),
    "getpeername": (52, 205), "getsockopt": (55, 209),
}  # fmt: skip

_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_WHOLE = 0xFFFFFFFF
_NEW_NAMESPACES = 0x7E020000
_STREAM = 1
# Copying a descriptor, its flags and a pipe's size. F_SETOWN would signal another process.
_FCNTLS = (0, 1, 2, 3, 4, 1030, 1031, 1032)
# TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
_IOCTLS = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)

_Rule = tuple[int, int, tuple[int, ...]]
"""An argument's position, a mask for it, and the values that it may then have."""


def seccomp_filter(machine: str, *, guards_signals: bool) -> bytes:
    """The filter for this process and its children, in classic BPF."""
    column, rules = _MACHINES.index(machine), _rules(guards_signals)
    absent = _step(_RETURN, _FAIL | errno.ENOSYS)
    steps = [_step(_LOAD, 4), _step(_IF_EQUAL, _ARCHITECTURES[column], 1), absent, _step(_LOAD, 0)]
    for name, numbers in _CALLS.items():
        if (number := numbers[column]) is not None:
            body = _checked(*rules[name]) if name in rules else [_step(_RETURN, _ALLOW)]
            steps += [_step(_IF_EQUAL, number, 0, len(body)), *body]
    return b"".join([*steps, absent])


def _rules(guards_signals: bool) -> dict[str, _Rule]:
    # Before Linux 6.2, Landlock lets a file be emptied by opening it without asking to write.
    mask = os.O_ACCMODE | os.O_TRUNC
    modes = (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_TRUNC)
    rules: dict[str, _Rule] = {
        "open": (1, mask, modes),
        "openat": (2, mask, modes),
        "fcntl": (1, _WHOLE, _FCNTLS),
        "ioctl": (1, _WHOLE, _IOCTLS),
        "clone": (0, _NEW_NAMESPACES, (0,)),
        "prlimit64": (0, _WHOLE, (0,)),
        "socket": (0, _WHOLE, ()),
        "socketpair": (1, 0xF, (_STREAM,)),  # asyncio needs one; a datagram pair can reach others
    }
    if guards_signals:
        rules["kill"] = rules["tgkill"] = (0, _WHOLE, (os.getpid(),))
    return rules


def _checked(position: int, mask: int, values: tuple[int, ...]) -> list[bytes]:
    return [
        _step(_LOAD, 16 + 8 * position),
        _step(_AND, mask),
        *(_step(_IF_EQUAL, value, len(values) - i) for i, value in enumerate(values)),
        _step(_RETURN, _FAIL | errno.EACCES),
        _step(_RETURN, _ALLOW),
    ]


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
