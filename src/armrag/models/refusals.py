"""What a server's error means."""

import re

_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|too long|too many tokens|maximum number of tokens", re.I
)


def is_too_long(status: int, text: str) -> bool:
    """Whether an error says that the prompt does not fit."""
    return status != 429 and (status == 413 or bool(_TOO_LONG.search(text)))
