"""The shape of a language model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from armrag.records import Message, Reply, Request


class Model(ABC):
    """Writes replies. `generate` is called from up to `concurrency` threads at once."""

    name: str
    concurrency: int = 1
    max_tokens: int = 1024

    @property
    def window(self) -> int:
        """The most tokens that a prompt and its reply may hold."""
        return 4096

    @abstractmethod
    def generate(self, request: Request) -> Reply:
        """Write one reply, or raise ModelError."""

    def count_tokens(self, messages: Sequence[Message]) -> int:
        """The prompt's length. With no tokenizer, an estimate that errs high."""
        return sum(estimate_tokens(message["content"]) + 5 for message in messages)

    def close(self) -> None:  # noqa: B027
        """Release whatever the model holds."""


def reply_cap(max_tokens: int | None, window: int | None, usual: int) -> int:
    """The longest reply: what the user chose, or else no more than a quarter of the window."""
    return max_tokens or (max(1, min(usual, window // 4)) if window else usual)


def estimate_tokens(text: str) -> int:
    """English runs at about four bytes a token, code at three, and digits at one or more."""
    digits = sum(map(text.count, "0123456789"))
    return digits + -(-(len(text.encode(errors="replace")) - digits) // 3)
