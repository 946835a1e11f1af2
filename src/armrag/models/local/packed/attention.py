"""Attention over cached keys and values, for the packed network.

A cache is (2 * kv_heads, tokens, head_width), keys first, and queries are (1, heads, queries,
head_width). A result is shaped as the queries, and comes with the log of its softmax's denominator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Attention = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Takes the queries and the cache."""

_FEW_QUERIES, _MANY_KEYS = 8, 4000


@dataclass(frozen=True)
class Span:
    """New tokens of one sequence, after a shared `prefix` and `start` tokens in its own `cache`."""

    ids: list[int]
    prefix: Tensor
    start: int
    cache: Tensor
    wanted: int
    """How many of the last tokens need logits."""


def over(spans: Sequence[Span], heads: int) -> Callable[[int, Tensor], Tensor]:
    """Given a layer's number and every token's queries, keys and values, the result extends the
    caches and attends: (tokens, heads + 2 * kv_heads, head_width) to (tokens, heads * head_width).
    """
    sizes = [len(span.ids) for span in spans]
    attends = [causal(s.start, len(s.ids), heads, s.cache[0]) for s in spans]
    prefixes = {id(span.prefix): span.prefix for span in spans if span.prefix.shape[2]}
    owners = torch.tensor([id(span.prefix) for span in spans for _ in span.ids])
    shared = [(prefix, torch.where(owners == key)[0]) for key, prefix in prefixes.items()]

    def apply(depth: int, qkv: Tensor) -> Tensor:
        by_head = qkv.to(spans[0].cache.dtype).transpose(0, 1)
        queries = by_head[None, :heads]
        parts = []
        for span, of_own, query, new in zip(
            spans,
            attends,
            queries.split_with_sizes(sizes, 2),
            by_head[heads:].split_with_sizes(sizes, 1),
            strict=True,
        ):
            cache = span.cache[depth]
            cache[:, span.start : span.start + len(span.ids)] = new
            parts.append(of_own(query, cache))
        attended, log_total = (torch.cat(part, 2).float() for part in zip(*parts, strict=True))
        # All that share a prefix read it together (Hydragen, Juravsky et al. 2024).
        for prefix, rows in shared:
            of_prefix, its_total = attend(queries[:, :, rows], prefix[depth])
            share = torch.sigmoid(its_total - log_total[:, :, rows])[..., None]
            attended[:, :, rows] = attended[:, :, rows].lerp_(of_prefix.float(), share)
        return attended[0].transpose(0, 1).flatten(1)

    return apply


def attend(query: Tensor, cache: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Over the whole of a cache."""
    keys, values = cache[None].chunk(2, 1)
    count = query.shape[2]
    if count == 1 and query.dtype == torch.bfloat16:  # there, one query takes longer than two
        query = query.expand(-1, -1, 2, -1)
    # The public function does not return the denominator.
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu  # noqa: SLF001
    result, log_total = kernel(query, keys, values, attn_mask=mask)
    return result[:, :, :count], log_total[:, :, :count]


def causal(start: int, count: int, heads: int, cache: Tensor) -> Attention:
    """For `count` tokens that follow `start` others, in any layer's cache of that shape."""
    end, kv_heads, room = start + count, len(cache) // 2, cache.shape[1]
    mask = torch.full((count, end), -torch.inf).triu_(start + 1) if count > 1 else None
    if cache.dtype == torch.bfloat16 and count <= _FEW_QUERIES and heads * end >= _MANY_KEYS:
        firsts = torch.arange(kv_heads, dtype=torch.int32) * room
        rows = firsts.repeat_interleave(heads // kv_heads * count)[:, None]
        return partial(_in_place, rows + torch.arange(end, dtype=torch.int32), mask)
    mask = None if mask is None else mask.to(cache.dtype)
    return lambda query, layer: attend(query, layer[:, :end], mask)


def _in_place(
    rows: Tensor, mask: Tensor | None, query: Tensor, cache: Tensor
) -> tuple[Tensor, Tensor]:
    """In bfloat16, flash attention first copies the cache, which a few queries do not repay.

    A slice would be copied too, so unused keys are scored and dropped, and `rows` picks values.
    """
    keys, values = cache.chunk(2)
    _, heads, count, width = query.shape
    scores = torch.bmm(query.reshape(len(keys), -1, width), keys.mT)
    scores = scores.view(heads, count, -1)[..., : rows.shape[1]].float().mul_(width**-0.5)
    scores = scores if mask is None else scores.add_(mask)
    shares = scores.softmax(2)
    result = functional.embedding_bag(
        rows,
        values.view(-1, width),
        mode="sum",
        per_sample_weights=shares.view(rows.shape).to(cache.dtype),
    )
    return result.view(query.shape), (scores.amax(2) - shares.amax(2).log_())[None]
