"""Linear layers in int8 on x86, with weights packed once.

Each input row is quantised on its own, so a row's result ignores its batch. Without VNNI,
the processor adds pairs of products in 16 bits, so there the weights give up a bit to stay exact.
"""

import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from armrag.models.local.packed import compiled

Linear = Callable[[Tensor], Tensor]

VNNI_PEAK, AVX2_PEAK = 127, 64


@cache
def weight_peak() -> int:
    """The largest weight that this CPU and this torch multiply exactly, or 0 if there is none."""
    if torch.backends.cpu.get_cpu_capability() in {"AVX2", "AVX512"}:
        for peak, kernel in ((VNNI_PEAK, _on_onednn), (AVX2_PEAK, _on_fbgemm)):
            try:
                product = kernel(torch.full((64, 64), peak, dtype=torch.int8), torch.ones(64))
                if torch.allclose(
                    product(torch.full((16, 64), 127.0)), torch.tensor(8128.0 * peak)
                ):
                    return peak
            except (AttributeError, RuntimeError):
                continue
    return 0


def own_kernels() -> compiled.Kernels | None:
    """The compiled kernels that serve here. Where there is AMX, oneDNN uses it and they cannot."""
    kernels = {AVX2_PEAK: compiled.AVX2, VNNI_PEAK: compiled.VNNI}.get(weight_peak())
    has_amx = torch.cpu.get_capabilities().get("amx_int8")
    return kernels if kernels and not has_amx and compiled.library(kernels) else None


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers (out, in), and each output's scale."""
    scale = weight.abs().amax(1).clamp(min=1e-12) / weight_peak()
    return (weight / scale[:, None]).round_().to(torch.int8), scale


def quantised_layer(weight: Tensor, bias: Tensor | None) -> Linear:
    """A layer in int8, from float weights (out, in)."""
    return linear(*quantise(weight), bias)


def linear(weight: Tensor, scale: Tensor, bias: Tensor | None) -> Linear:
    """A layer from what `quantise` gave. It maps (rows, in) to (rows, out)."""
    if (kernels := own_kernels()) and compiled.can_multiply(weight):
        own = compiled.linear(kernels, weight, scale)
        return own if bias is None else lambda x: own(x).add_(bias)
    product = (_on_onednn if weight_peak() == VNNI_PEAK else _on_fbgemm)(weight, scale)

    def apply(x: Tensor) -> Tensor:
        step = x.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(127)
        y = product(x / step).mul_(step)
        return y if bias is None else y.add_(bias)

    return apply


def _on_onednn(weight: Tensor, scale: Tensor) -> Linear:
    packed = torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])
    zeros = torch.zeros(len(scale), dtype=torch.long)
    # VNNI takes unsigned inputs, so 128 is added to them and taken out of the product.
    offset = -128 * weight.sum(1, dtype=torch.int32) * scale
    return lambda x: torch.ops.onednn.qlinear_pointwise(
        x.add_(128.5).to(torch.uint8), 1.0, 0, packed, scale, zeros, offset,
        1.0, 0, torch.float32, "none", [], "",
    )  # fmt: skip


def _on_fbgemm(weight: Tensor, scale: Tensor) -> Linear:
    """On AVX2 this is four times as fast as oneDNN for a few rows, and as fast for many."""
    zeros = torch.zeros(len(scale), dtype=torch.long)
    engine, torch.backends.quantized.engine = torch.backends.quantized.engine, "fbgemm"
    try:
        with warnings.catch_warnings(action="ignore"):  # torch deprecates quantised tensors
            # The public function takes only floats, which it would round again.
            wrap = torch._make_per_channel_quantized_tensor  # noqa: SLF001
            tensor = wrap(weight, scale.double(), zeros, 0)
            packed = torch.ops.quantized.linear_prepack(tensor, None)
    finally:
        torch.backends.quantized.engine = engine
    product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda x: product(x, 1.0, 128, packed)
