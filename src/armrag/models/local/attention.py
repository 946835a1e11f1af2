"""Attention over cached keys and values, for the packed network.

A cache is (2 * kv_heads, tokens, head_width), keys first, and queries are (1, heads, queries,
head_width). A result is shaped as the queries, and comes with the log of its softmax's denominator.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Attention = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Takes the queries and the cache."""

_FEW_QUERIES, _MANY_KEYS = 8, 4000


def attend(query: Tensor, cache: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Over the whole of a cache."""
    keys, values = cache[None].chunk(2, 1)
    count = query.shape[2]
    if count == 1 and query.dtype == torch.bfloat16:  # there, one query takes longer than two
        query = query.expand(-1, -1, 2, -1)
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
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
