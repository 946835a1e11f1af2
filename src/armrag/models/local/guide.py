"""Constrained decoding: only those tokens are chosen that keep a reply within its form."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from torch import Tensor

from armrag.core.errors import InputError

_KEPT_GRAMMARS, _LONGEST_FAULT = 16, 300


class Guide:
    """Follows one reply."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    @property
    def has_failed(self) -> bool:
        """The form proved too complex to follow, so the reply was ended early."""
        return self._matcher.is_error()

    def allows(self, token: int) -> bool:
        """Whether it may come next."""
        return any(self._matcher.compute_logit_bias()[token : token + 1])

    def masked(self, logits: Tensor) -> Tensor:
        """Without the tokens that may not come next. A network may have spare ones at the end."""
        bias = bytearray(self._matcher.compute_logit_bias().ljust(len(logits), b"\0"))
        is_barred = torch.frombuffer(bias, dtype=torch.uint8)[: len(logits)] == 0
        return logits.masked_fill(is_barred, -torch.inf)

    def take(self, token: int) -> None:
        """Move past the token that was chosen."""
        self._matcher.consume_token(token)


class Guides:
    """For one converted model. Each grammar is compiled once."""

    def __init__(self, folder: Path, stop_ids: Sequence[int]) -> None:
        try:
            source = (folder / "tokenizer.json").read_text(encoding="utf-8")
            self._tokenizer = LLTokenizer(source, eos_token=[*stop_ids])
        except ValueError as error:
            raise InputError(
                f"This model's tokenizer cannot be held to tools or a schema ({_brief(error)}). "
                "Choose another --model."
            ) from None
        self._compiled = lru_cache(_KEPT_GRAMMARS)(self._compile)

    def start(self, grammar: str) -> Guide:
        """For a new reply."""
        return Guide(self._compiled(grammar).deep_copy())

    def _compile(self, grammar: str) -> LLMatcher:
        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(self._tokenizer, grammar, log_level=0, limits=limits)
        if matcher.is_error():
            raise InputError(
                "A local: model cannot be held to these tools or this schema "
                f"({_brief(matcher.get_error())}). Mend or simplify the schema."
            )
        return matcher


def _brief(error: object) -> str:
    return str(error).partition("\n")[0][:_LONGEST_FAULT].rstrip(".")
