"""A Llama-style network in int8, with weights packed once for an x86 CPU.

It takes weights that `precondition` has prepared, so its RMSNorms have no weights.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from armrag.models.local.packed import attention, compiled, int8
from armrag.models.local.packed.attention import Span
from armrag.models.local.precondition import LLAMA_LAYOUTS

_WEIGHTS = "packed.safetensors"
_SHAPE = "shape.json"


def fits(config: Any) -> bool:
    """Whether a transformers configuration describes the network written here."""
    rope = getattr(config, "rope_parameters", None) or {}
    return (
        config.model_type in LLAMA_LAYOUTS
        and config.hidden_act == "silu"
        and not getattr(config, "sliding_window", None)
        and rope.get("rope_type", "default") in {"default", "llama3"}
    )


def kernels() -> list[int | str]:
    """What decides how this CPU and this torch round, or nothing if they cannot run the network."""
    try:
        attention.attend(torch.ones(1, 2, 2, 8), torch.ones(2, 2, 8))
    except (AttributeError, RuntimeError):
        return []
    if not (peak := int8.weight_peak()):
        return []
    return [peak, own.name] if (own := int8.own_kernels()) else [peak]


def save(model: Any, folder: Path) -> None:
    """Quantise a preconditioned transformers model into `folder`."""
    body = model.model
    tensors = {
        "embedding": body.embed_tokens.weight.bfloat16(),
        "frequencies": body.rotary_emb.inv_freq.float(),
    }

    def quantise(name: str, *layers: Any) -> None:
        weight = torch.cat([layer.weight for layer in layers])
        tensors[name], tensors[f"{name}.scale"] = int8.quantise(weight)
        if layers[0].bias is not None:
            tensors[f"{name}.bias"] = torch.cat([layer.bias for layer in layers])

    with torch.no_grad():
        quantise("head", model.lm_head)
        for i, layer in enumerate(body.layers):
            attention, mlp = layer.self_attn, layer.mlp
            quantise(f"{i}.qkv", attention.q_proj, attention.k_proj, attention.v_proj)
            quantise(f"{i}.out", attention.o_proj)
            quantise(f"{i}.gate_up", mlp.gate_proj, mlp.up_proj)
            quantise(f"{i}.down", mlp.down_proj)
            if hasattr(attention, "q_norm"):
                tensors[f"{i}.qk_norm"] = torch.cat([
                    attention.q_norm.weight.repeat(model.config.num_attention_heads, 1),
                    attention.k_norm.weight.repeat(model.config.num_key_value_heads, 1),
                ])  # fmt: skip
    save_file(tensors, folder / _WEIGHTS)
    shape = {
        "layers": len(body.layers),
        "heads": model.config.num_attention_heads,
        "kv_heads": model.config.num_key_value_heads,
        "head_width": body.layers[0].self_attn.head_dim,
        "epsilon": model.config.rms_norm_eps,
    }
    (folder / _SHAPE).write_text(json.dumps(shape), encoding="utf-8")


@dataclass(frozen=True)
class _PackedLayer:
    qkv: int8.Linear
    out: int8.Linear
    gate_up: int8.Linear
    down: int8.Linear
    qk_norm: Tensor | None


class PackedNetwork:
    """Runs spans of many sequences, of any lengths, through each layer at once."""

    def __init__(self, folder: Path) -> None:
        shape = json.loads((folder / _SHAPE).read_text(encoding="utf-8"))
        self._heads, self._kv_heads = shape["heads"], shape["kv_heads"]
        self._head_width, self._epsilon = shape["head_width"], shape["epsilon"]
        fast_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        self._cache_type = torch.bfloat16 if fast_bfloat16 else torch.float32
        self._attention = attention.over
        if (own := int8.own_kernels()) and compiled.can_attend(self._head_width):
            self._cache_type, self._attention = torch.float16, partial(compiled.attention, own)
        with safe_open(folder / _WEIGHTS, framework="pt") as file:
            names = set(file.keys())

            def read(name: str) -> Any:
                return file.get_tensor(name).clone() if name in names else None

            def linear(name: str) -> int8.Linear:
                return int8.linear(read(name), read(f"{name}.scale"), read(f"{name}.bias"))

            self._embedding: Tensor = read("embedding")
            self._frequencies: Tensor = read("frequencies")
            self._head = linear("head")
            self._layers = [
                _PackedLayer(
                    linear(f"{i}.qkv"),
                    linear(f"{i}.out"),
                    linear(f"{i}.gate_up"),
                    linear(f"{i}.down"),
                    read(f"{i}.qk_norm"),
                )
                for i in range(shape["layers"])
            ]

    def new_cache(self, tokens: int) -> Tensor:
        """Room for keys and values: (layers, 2 * kv_heads, tokens, head_width), keys first."""
        shape = (len(self._layers), 2 * self._kv_heads, tokens, self._head_width)
        return torch.empty(shape, dtype=self._cache_type)

    def forward(self, spans: Sequence[Span]) -> tuple[Tensor, ...]:
        """Extend each span's cache, and return its logits: (wanted, vocabulary)."""
        sizes = [len(span.ids) for span in spans]
        own = [torch.arange(span.start, span.start + len(span.ids)) for span in spans]
        attend = self._attention(spans, self._heads)
        positions = [places + span.prefix.shape[2] for places, span in zip(own, spans, strict=True)]
        angles = torch.cat(positions)[:, None, None] * self._frequencies
        cos, sin = angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], -1)

        rows_of = torch.arange(sum(sizes)).split(sizes)
        wanted = torch.cat([r[len(r) - s.wanted :] for r, s in zip(rows_of, spans, strict=True)])

        x = self._embedding[[i for span in spans for i in span.ids]].float()
        for depth, layer in enumerate(self._layers):
            qkv = layer.qkv(self._norm(x)).view(len(x), -1, self._head_width)
            qk = qkv[:, : self._heads + self._kv_heads]
            if layer.qk_norm is not None:
                qk.copy_(self._norm(qk) * layer.qk_norm)
            turned = qk.roll(self._head_width // 2, -1)
            qk.mul_(cos).addcmul_(turned, sin)
            attended = attend(depth, qkv)
            if layer is self._layers[-1]:  # other tokens have given their keys and values
                if not len(wanted):
                    return (x[:0],) * len(spans)
                x, attended = x[wanted], attended[wanted]
            x += layer.out(attended)
            gate, up = layer.gate_up(self._norm(x)).chunk(2, 1)
            x += layer.down(functional.silu(gate).mul_(up))

        return self._head(self._norm(x)).split_with_sizes([span.wanted for span in spans])

    def _norm(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], eps=self._epsilon)
