"""T5 and BART, arranged for decoding under many entries at once.

transformers copies a prompt's keys and values for every beam, and again at every step. Here each
prompt is encoded once, without padding, and all hypotheses are one tree. The weights and norms are
those of a transformers model.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from armrag.models.base import Node
from armrag.models.local.packed import Linear
from armrag.models.local.tree_mask import TreeMask

LAYOUTS = frozenset({"t5", "mt5", "bart"})

Fuse = Callable[..., Linear]
"""Makes one layer of several `nn.Linear`s that read the same input."""
_Step = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class _AttentionBlock:
    norm: _Step
    read: Linear
    """Queries, keys and values; in cross-attention, queries alone."""
    write: Linear
    remember: Linear
    """Cross-attention's keys and values."""


@dataclass(frozen=True)
class _Seq2SeqLayer:
    own: _AttentionBlock
    cross: _AttentionBlock | None
    norm: _Step
    feed_forward: _Step


@dataclass(frozen=True)
class _Stack:
    embed: Callable[[Tensor, Tensor], Tensor]
    """From token ids and positions."""
    layers: list[_Seq2SeqLayer]
    bias: Callable[[Tensor], Tensor] | None
    """From distances (queries, keys) to attention biases (heads, queries, keys)."""
    finish: _Step


class Seq2SeqNetwork:
    """`fuse` decides the precision."""

    def __init__(self, model: Any, fuse: Fuse) -> None:
        config, self.device = model.config, model.device
        self.start_id = config.decoder_start_token_id
        ends = config.eos_token_id
        self.stop_ids = frozenset(ends if isinstance(ends, list) else [ends])
        head, is_bart = fuse(model.lm_head), config.model_type == "bart"
        self._norms_first, self._scale = not is_bart, None if is_bart else 1.0
        stack = _bart_stack if is_bart else _t5_stack
        self.encoder, self.decoder = (
            stack(part(), fuse) for part in (model.get_encoder, model.get_decoder)
        )
        heads = (
            ("encoder_attention_heads", "decoder_attention_heads")
            if is_bart
            else ("num_heads",) * 2
        )
        self.encoder_heads, self.decoder_heads = (getattr(config, name) for name in heads)
        shift = model.final_logits_bias if is_bart else 0.0
        is_scaled = config.model_type == "t5" and getattr(
            config, "scale_decoder_outputs", config.tie_word_embeddings
        )
        factor = config.d_model**-0.5 if is_scaled else 1.0
        self.head: _Step = lambda x: head(x * factor).add_(shift)

    def residual(self, x: Tensor, norm: _Step, step: _Step) -> Tensor:
        """T5 normalises a step's input, and BART its result."""
        return x + step(norm(x)) if self._norms_first else norm(x + step(x))

    def attend(self, query: Tensor, keys_values: Tensor, bias: Tensor | None) -> Tensor:
        """From (heads, queries, width) and (2 * heads, keys, width) to (queries, heads * width)."""
        keys, values = keys_values[None].chunk(2, 1)
        mask = None if bias is None else bias[None]
        result = functional.scaled_dot_product_attention(
            query[None], keys, values, attn_mask=mask, scale=self._scale
        )
        return result[0].transpose(0, 1).flatten(1)

    def encode(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """All the prompts' tokens, one after another: (tokens, width)."""
        stack, sizes, heads = self.encoder, list(map(len, prompts)), self.encoder_heads
        places = torch.arange(max(sizes), device=self.device)
        bias = stack.bias(places - places[:, None]) if stack.bias else None

        def attention(layer: _AttentionBlock, x: Tensor) -> Tensor:
            parts = [
                self.attend(part[:heads], part[heads:], None if bias is None else bias[:, :n, :n])
                for part, n in zip(
                    _by_head(layer.read(x), 3 * heads).split(sizes, 1), sizes, strict=True
                )
            ]
            return layer.write(torch.cat(parts))

        ids = torch.tensor([token for prompt in prompts for token in prompt], device=self.device)
        x = stack.embed(ids, torch.cat([places[:size] for size in sizes]))
        for layer in stack.layers:
            x = self.residual(x, layer.own.norm, partial(attention, layer.own))
            x = self.residual(x, layer.norm, layer.feed_forward)
        return stack.finish(x)


class Seq2SeqReading:
    """A `Continuations` of some prompts by a `Seq2SeqNetwork`."""

    @torch.inference_mode()
    def __init__(self, network: Seq2SeqNetwork, prompts: Sequence[Sequence[int]]) -> None:
        self.stop_ids = network.stop_ids
        self._network, self._heads, self._mask = network, network.decoder_heads, TreeMask()
        encoded, sizes = network.encode(prompts), list(map(len, prompts))
        self._prompts = [
            _by_head(layer.cross.remember(encoded), 2 * self._heads).contiguous().split(sizes, 1)
            for layer in network.decoder.layers
            if layer.cross
        ]
        self._past = [parts[0][:, :0] for parts in self._prompts]

    @torch.inference_mode()
    def next(self, nodes: Sequence[Node]) -> Tensor:
        """Log-probabilities of the token after each node."""
        network, stack, heads = self._network, self._network.decoder, self._heads
        visible = self._mask.extend(nodes).to(network.device)
        depths = torch.tensor(self._mask.depths, device=network.device)
        own_depths = depths[-len(nodes) :]
        mask = torch.where(visible, 0.0, -torch.inf)[None]
        bias = mask + stack.bias(depths - own_depths[:, None]) if stack.bias else mask
        runs = [(z, len(list(run))) for z, run in groupby(z for z, _ in nodes)]

        def own(depth: int, layer: _AttentionBlock, x: Tensor) -> Tensor:
            new = _by_head(layer.read(x), 3 * heads)
            self._past[depth] = torch.cat([self._past[depth], new[heads:]], 1)
            return layer.write(network.attend(new[:heads], self._past[depth], bias))

        def cross(depth: int, layer: _AttentionBlock, x: Tensor) -> Tensor:
            queries = _by_head(layer.read(x), heads).split([size for _, size in runs], 1)
            pairs = zip(queries, runs, strict=True)
            parts = [
                network.attend(query, self._prompts[depth][z], None) for query, (z, _) in pairs
            ]
            return layer.write(torch.cat(parts))

        last = [ids[-1] if ids else network.start_id for _, ids in nodes]
        x = stack.embed(torch.tensor(last, device=network.device), own_depths)
        for depth, layer in enumerate(stack.layers):
            assert layer.cross
            x = network.residual(x, layer.own.norm, partial(own, depth, layer.own))
            x = network.residual(x, layer.cross.norm, partial(cross, depth, layer.cross))
            x = network.residual(x, layer.norm, layer.feed_forward)
        return torch.log_softmax(network.head(stack.finish(x)), 1)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return torch.unflatten(x, 1, (heads, -1)).transpose(0, 1)


def _attention(
    norm: Any, parts: Sequence[Any], fuse: Fuse, *, is_cross: bool = False
) -> _AttentionBlock:
    query, key, value, out = parts
    if is_cross:
        return _AttentionBlock(norm, fuse(query), fuse(out), fuse(key, value))
    return _AttentionBlock(norm, fuse(query, key, value), fuse(out), torch.nn.Identity())


def _feed_forward(reads: Sequence[Any], activation: _Step, write: Any, fuse: Fuse) -> _Step:
    up, down, is_gated = fuse(*reads), fuse(write), len(reads) > 1
    if type(activation).__name__ == "NewGELUActivation":  # the same function, in one operation
        activation = partial(functional.gelu, approximate="tanh")

    def step(x: Tensor) -> Tensor:
        if not is_gated:
            return down(activation(up(x)))
        gate, value = up(x).chunk(2, 1)
        return down(activation(gate).mul_(value))

    return step


def _t5_stack(stack: Any, fuse: Fuse) -> _Stack:
    def layers() -> Iterator[_Seq2SeqLayer]:
        for block in stack.block:
            *attending, last = block.layer
            own, *cross = (
                _attention(part.layer_norm, (a.q, a.k, a.v, a.o), fuse, is_cross=bool(at))
                for at, part in enumerate(attending)
                for a in [part.EncDecAttention if at else part.SelfAttention]
            )
            dense = last.DenseReluDense
            reads = [dense.wi] if hasattr(dense, "wi") else [dense.wi_0, dense.wi_1]
            feed_forward = _feed_forward(reads, dense.act, dense.wo, fuse)
            yield _Seq2SeqLayer(own, next(iter(cross), None), last.layer_norm, feed_forward)

    first, tokens = stack.block[0].layer[0].SelfAttention, stack.embed_tokens
    table = first.relative_attention_bias
    bucket = partial(
        type(first)._relative_position_bucket,  # noqa: SLF001 (the public one takes no distances)
        bidirectional=not first.is_decoder,
        num_buckets=first.relative_attention_num_buckets,
        max_distance=first.relative_attention_max_distance,
    )
    return _Stack(
        lambda ids, _positions: tokens(ids),
        list(layers()),
        lambda distances: table(bucket(distances)).permute(2, 0, 1).contiguous(),
        stack.final_layer_norm,
    )


def _bart_stack(stack: Any, fuse: Fuse) -> _Stack:
    def attention(layer: Any, name: str) -> _AttentionBlock:
        a, norm = getattr(layer, name), getattr(layer, f"{name}_layer_norm")
        parts = (a.q_proj, a.k_proj, a.v_proj, a.out_proj)
        return _attention(norm, parts, fuse, is_cross=name == "encoder_attn")

    layers = [
        _Seq2SeqLayer(
            attention(layer, "self_attn"),
            attention(layer, "encoder_attn") if hasattr(layer, "encoder_attn") else None,
            layer.final_layer_norm,
            _feed_forward([layer.fc1], layer.activation_fn, layer.fc2, fuse),
        )
        for layer in stack.layers
    ]
    tokens, places, norm = stack.embed_tokens, stack.embed_positions, stack.layernorm_embedding
    return _Stack(
        lambda ids, positions: norm(tokens(ids) + places.weight[positions + places.offset]),
        layers,
        None,
        torch.nn.Identity(),
    )
