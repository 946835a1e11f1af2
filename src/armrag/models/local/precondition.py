"""Reshape a Llama-style model's weights so that int8 keeps its behaviour.

A few activation channels of such models are far larger than the rest, and int8 then rounds
the rest away. Both steps here leave the float model's output unchanged: a rotation spreads
the residual stream's outliers over all channels (QuaRot, Ashkboos et al. 2024), and a
rescaling moves the remaining ones into the weights (SmoothQuant, Xiao et al. 2023).
"""

from typing import Any

import torch

LLAMA_LAYOUTS = frozenset({"llama", "mistral", "qwen2", "qwen3"})
_PERCENTILE = 0.995
_TINY = 1e-5


def precondition(model: Any, calibration_ids: list[int]) -> None:
    """Change `model` in place. Models of other layouts are left as they are."""
    if model.config.model_type not in LLAMA_LAYOUTS:
        return
    with torch.no_grad():
        _rotate(model)
        _rescale(model, _activation_sizes(model, calibration_ids))


def _rotate(model: Any) -> None:
    width = model.config.hidden_size
    noise = torch.randn(width, width, generator=torch.Generator().manual_seed(0))
    rotation = torch.linalg.qr(noise.double()).Q.float()

    def read_rotated(norm: Any, *readers: Any) -> None:
        # RMSNorm commutes with a rotation only once its weight is all ones.
        for reader in readers:
            reader.weight = torch.nn.Parameter((reader.weight * norm.weight) @ rotation)
        norm.weight.fill_(1.0)

    body = model.model
    read_rotated(body.norm, model.lm_head)  # a new Parameter, which also unties the head
    model.config.tie_word_embeddings = False
    body.embed_tokens.weight = torch.nn.Parameter(body.embed_tokens.weight @ rotation)
    for layer in body.layers:
        attention, mlp = layer.self_attn, layer.mlp
        read_rotated(layer.input_layernorm, attention.q_proj, attention.k_proj, attention.v_proj)
        read_rotated(layer.post_attention_layernorm, mlp.gate_proj, mlp.up_proj)
        for writer in (attention.o_proj, mlp.down_proj):
            writer.weight.copy_(rotation.T @ writer.weight)
            if writer.bias is not None:
                writer.bias.copy_(writer.bias @ rotation)


def _activation_sizes(model: Any, ids: list[int]) -> dict[Any, torch.Tensor]:
    """For each o_proj and down_proj, the usual peak of every input channel."""
    sizes: dict[Any, torch.Tensor] = {}

    def record(module: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        # The first token is an attention sink, with values unlike any other's.
        sizes[module] = inputs[0][0, 1:].abs().quantile(_PERCENTILE, dim=0)

    hooks = [
        module.register_forward_pre_hook(record)
        for layer in model.model.layers
        for module in (layer.self_attn.o_proj, layer.mlp.down_proj)
    ]
    model.model(torch.tensor([ids]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return sizes


def _rescale(model: Any, sizes: dict[Any, torch.Tensor]) -> None:
    def move(source: Any, reader: Any, heads: int) -> None:
        # Under grouped-query attention, one source channel feeds several of the reader's.
        shape = (heads, reader.in_features // source.out_features, source.out_features // heads)
        activation = sizes[reader].view(shape).amax(1).clamp(min=_TINY)
        weight = reader.weight.abs().amax(0).view(shape).amax(1).clamp(min=_TINY)
        scale = (activation / weight).sqrt()
        reader.weight.mul_(scale[:, None].expand(shape).flatten())
        source.weight.div_(scale.flatten()[:, None])
        if source.bias is not None:
            source.bias.div_(scale.flatten())

    for layer in model.model.layers:
        move(layer.self_attn.v_proj, layer.self_attn.o_proj, model.config.num_key_value_heads)
        move(layer.mlp.up_proj, layer.mlp.down_proj, 1)
