"""Server-sent events."""

import json
import re

from armrag.core.errors import ModelError

_MAX_STREAM_BYTES = 256 << 20
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")


class EventReader:
    """Parts one stream into events. Splitting bytes spares U+2028 and its kin."""

    END = b"\n\n"
    """Feed this last, since a stream may lack its closing blank line."""

    def __init__(self) -> None:
        self._pending, self._size = bytearray(), 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that this completes."""
        self._size += len(chunk)
        if self._size > _MAX_STREAM_BYTES:
            raise ModelError(f"The server's stream is over {_MAX_STREAM_BYTES >> 20} MB.")
        searched = max(0, len(self._pending) - 3)
        self._pending += chunk
        if not _BLANK_LINE.search(self._pending, searched):
            return []
        *events, rest = _BLANK_LINE.split(bytes(self._pending))
        self._pending = bytearray(rest)
        return list(filter(None, events))


def event_data(event: bytes) -> str:
    """What its `data:` lines hold."""
    lines = (line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
    return b"\n".join(lines).decode(errors="replace")


def with_data(event: bytes, value: object) -> bytes:
    """An event to send, with its other lines as they were."""
    kept = [line for line in event.splitlines() if line and not line.startswith(b"data:")]
    return b"\n".join([*kept, b"data: " + json.dumps(value, separators=(",", ":")).encode(), b"\n"])
