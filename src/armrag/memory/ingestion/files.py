"""Find the files that `add` is to read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from armrag.core.errors import some_of
from armrag.readers.documents import SUFFIXES

_MOST_NAMED = 20


def source_path(path: str | os.PathLike[str]) -> Path:
    """A name that does not depend on the working directory. A link to a file keeps its own."""
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def files_in(path: Path, on_unread: Callable[[str], None]) -> Iterator[Path]:
    """A file, or those in a folder that have a known format and are not hidden."""
    if not path.is_dir():
        yield path
        return
    ignored = []
    for folder, folders, names in os.walk(path, onerror=lambda error: on_unread(reason(error))):
        folders[:] = sorted(n for n in folders if n[0] != "." and n != "__MACOSX")
        for file in (Path(folder, n) for n in sorted(names) if not n.startswith((".", "~$"))):
            if file.suffix.lower() in SUFFIXES:
                yield file
            else:
                ignored.append(str(file.relative_to(path)))
    if ignored:
        on_unread(
            f"In {path}, these have no known format: {some_of(ignored, _MOST_NAMED)}. "
            "To add one as plain text, name it."
        )


def reason(error: OSError) -> str:
    """Why a file cannot be read."""
    return f"Cannot read {error.filename}: {error.strerror}."


def size_of(file: Path) -> int:
    """Its share of the progress."""
    return max(1, file.stat().st_size) if os.path.isfile(file) else 1


def version_of(file: Path) -> tuple[int, int] | None:
    """It differs once the file has been written to."""
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


def is_gone(source: str) -> bool:
    """Not merely out of reach, as a file in a folder without permission is."""
    try:
        os.stat(source)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def gone_from(paths: Sequence[Path], sources: Iterable[str]) -> list[str]:
    """The sources under the paths that are no longer files. An unreadable folder tells nothing."""
    readable = [path for path in paths if not path.is_dir() or _can_list(path)]
    return [
        source
        for source in sources
        if any(map(Path(source).is_relative_to, readable))
        if is_gone(source) or os.path.isdir(source)
    ]


def _can_list(folder: Path) -> bool:
    try:
        with os.scandir(folder) as names:
            next(names, None)
    except OSError:
        return False
    return True
