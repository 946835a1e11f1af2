"""The shape of a language model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from armrag.core.errors import InputError
from armrag.core.records import Message, Reply, Request

if TYPE_CHECKING:
    from torch import Tensor

Ids = tuple[int, ...]
Node = tuple[int, Ids]
"""A prompt's index, and the start of a reply to it."""


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """How a model was trained to be asked."""

    is_chat: bool = True
    """It follows instructions, such as to cite. A sequence-to-sequence model only answers."""
    separators: Sequence[str] = ()
    """For the RAG paper's layout: what follows a passage's title, and what follows its text."""
    checkpoint: Path | None = None
    """A folder that also holds the query encoder that it was trained with."""
    version: str = ""
    """Changes when a folder is trained anew, so that saved replies are not reused."""
    decode: str = "concat"
    prior_temperature: float | None = None
    instructions: str = ""
    """The system prompt that it was fine-tuned with."""


class Model(ABC):
    """Writes replies. `generate` is called from up to `concurrency` threads at once."""

    name: str
    concurrency: int = 1
    max_tokens: int = 1024

    @property
    def window(self) -> int:
        """The most tokens that a prompt and its reply may hold."""
        return 4096

    @property
    def conventions(self) -> Conventions:
        """How it is best asked."""
        return Conventions()

    @abstractmethod
    def generate(self, request: Request) -> Reply:
        """Write one reply, or raise ModelError."""

    def count_tokens(self, messages: Sequence[Message]) -> int:
        """The prompt's length. With no tokenizer, an estimate that errs high."""
        return sum(estimate_tokens(message["content"]) + 5 for message in messages)

    def prepare(self) -> None:  # noqa: B027
        """Do now whatever would make the first call slow."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the model holds."""


class NoModel(Model):
    """For work that only recalls."""

    name = "none"

    def generate(self, request: Request) -> Reply:
        """Refuse."""
        raise InputError("This needs a model. Name one with --model.")


class Continuations(Protocol):
    """A model that has read some prompts, and can continue any reply to each."""

    stop_ids: frozenset[int]

    def next(self, nodes: Sequence[Node]) -> "Tensor":
        """Log-probabilities (nodes, vocabulary) of the token after each node.

        Each node is given once, and after its parent, whether in this call or an earlier one.
        """


@runtime_checkable
class Scorer(Protocol):
    """A model that gives probabilities, as hosted ones do not. Use it on the torch thread."""

    def read(self, prompts: Sequence[Sequence[Message]]) -> Continuations:
        """Read some prompts."""

    def text(self, ids: Sequence[int], prompts: Sequence[Sequence[Message]]) -> str:
        """The text of the ids of a reply to those prompts."""

    def target(self, text: str) -> Ids:
        """The ids of a whole reply, with its end."""


def reply_cap(max_tokens: int | None, window: int | None, usual: int) -> int:
    """The longest reply: what the user chose, or else no more than a quarter of the window."""
    return max_tokens or (max(1, min(usual, window // 4)) if window else usual)


def estimate_tokens(text: str) -> int:
    """English runs at about four bytes a token, code at three, and digits at one or more."""
    digits = sum(map(text.count, "0123456789"))
    return digits + -(-(len(text.encode(errors="replace")) - digits) // 3)
