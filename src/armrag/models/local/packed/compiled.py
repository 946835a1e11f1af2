"""Build and call the C kernels. They need Linux and a C compiler, and torch's serve without."""

import ctypes
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from armrag.core.records import digest
from armrag.models import checkpoints
from armrag.models.local.packed.attention import Span

_log = logging.getLogger(__name__)

_FOLDER = Path(__file__).parent
_FLAGS = (
    "-O3",
    "-mavx2",
    "-mfma",
    "-mf16c",
    "-fopenmp",
    "-fno-strict-aliasing",
    "-shared",
    "-fPIC",
)
_BUILD_SECONDS = 120
_BLOCK, _MOST_ROWS, _WIDEST, _START_BYTES = 64, 6, 256, 4
"""As in the C sources."""


@dataclass(frozen=True)
class Kernels:
    """Those for one kind of CPU, whose linear layer is in `name`.c."""

    name: str
    needs: tuple[str, ...]
    flags: tuple[str, ...]
    panel: int
    """How many outputs are packed together."""
    prepare: Callable[[Tensor], tuple[Tensor, Tensor]]
    """From whole weights, their bytes as they are stored, and what else the kernel needs."""


def _halves(weight: Tensor) -> tuple[Tensor, Tensor]:
    halves = torch.eye(2).repeat_interleave(2, 0).repeat(_BLOCK // 4, 1)
    squares = [
        (part.view(len(part), -1, _BLOCK).float().square_() @ halves).amax(0)
        for part in weight.split(256)
    ]
    return weight.view(torch.uint8) + 64, torch.stack(squares).amax(0).sqrt_()


AVX2 = Kernels("avx2", ("avx2", "fma3", "f16c"), (), 16, _halves)
"""Its weights must be no larger than 64."""
VNNI = Kernels(
    "vnni",
    (*AVX2.needs, "avx512_vnni"),
    ("-mavx512f", "-mavx512vnni"),
    64,
    lambda weight: (weight, -128 * weight.sum(1, dtype=torch.int32)),
)


@cache
def library(kernels: Kernels) -> ctypes.CDLL | None:
    """The kernels, compiled the first time that any process needs them."""
    if sys.platform != "linux" or not all(map(torch.cpu.get_capabilities().get, kernels.needs)):
        return None
    compiler, flags = os.environ.get("CC") or "cc", [*_FLAGS, *kernels.flags]
    sources = [_FOLDER / f"{kernels.name}.c", _FOLDER / "attention.c"]
    texts = [source.read_text(encoding="utf-8") for source in (*sources, _FOLDER / "common.h")]
    file = checkpoints.cache_folder() / f"{kernels.name}-{digest(texts, compiler, flags)}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(file))
    try:
        _build([*shlex.split(compiler), *flags, *map(str, sources), "-lm"], file)
        return ctypes.CDLL(str(file))
    except (OSError, ValueError, subprocess.SubprocessError):
        _log.info("Install gcc to run local models faster on this CPU. %r did not serve.", compiler)
        return None


def _build(command: list[str], file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    scratch = file.with_suffix(f".{os.getpid()}.partial")
    try:
        whole = [*command, "-o", str(scratch)]
        subprocess.run(whole, check=True, capture_output=True, timeout=_BUILD_SECONDS)
        scratch.replace(file)
    finally:
        scratch.unlink(missing_ok=True)


def _function(kernels: Kernels, name: str) -> Callable[..., None]:
    """It takes whole numbers and contiguous tensors."""
    function = getattr(library(kernels), name)

    def call(*values: int | Tensor) -> None:
        words = [each if isinstance(each, int) else each.data_ptr() for each in values]
        function(*map(ctypes.c_int64, [*words, torch.get_num_threads()]))

    return call


def can_multiply(weight: Tensor) -> bool:
    """Whether `linear` takes a layer of this shape."""
    return weight.shape[1] % _BLOCK == 0


def linear(kernels: Kernels, weight: Tensor, scale: Tensor) -> Callable[[Tensor], Tensor]:
    """A layer from whole weights (out, in), and each output's scale."""
    outputs, inputs = weight.shape
    blocks, spare = inputs // _BLOCK, -outputs % kernels.panel
    panels, multiply = (outputs + spare) // kernels.panel, _function(kernels, "linear")
    stored, known = kernels.prepare(torch.nn.functional.pad(weight, (0, 0, 0, spare)))
    scale = torch.nn.functional.pad(scale.float(), (0, spare))
    packed = stored.view(torch.int32).view(panels, kernels.panel, -1).mT.contiguous()

    def apply(x: Tensor) -> Tensor:
        x, rows = x.float().contiguous().view(len(x), inputs), len(x)
        room = torch.empty(rows + _MOST_ROWS, blocks, _BLOCK + _START_BYTES, dtype=torch.int8)
        steps, y = x.new_empty(rows), x.new_empty(rows, outputs + spare)
        multiply(rows, blocks, panels, x, packed, scale, known, room, steps, y)
        return y[:, :outputs]

    return apply


def can_attend(head_width: int) -> bool:
    """Whether `attention` takes heads of this width."""
    return head_width % 64 == 0 and head_width <= _WIDEST


def attention(
    kernels: Kernels, spans: Sequence[Span], heads: int
) -> Callable[[int, Tensor], Tensor]:
    """As `attention.over`, for float16 caches."""
    table, rows = [], 0
    for span in spans:
        prefix, own, count = span.prefix, span.cache, len(span.ids)
        if span.start + count > own.shape[2] or not (
            prefix.is_contiguous() and own.is_contiguous()
        ):
            raise ValueError("A span needs contiguous caches, with room for its tokens.")
        rooms = prefix.shape[2], own.shape[2]
        table.append([prefix.data_ptr(), own.data_ptr(), *rooms, span.start, rows, count])
        rows += count
    described, (_, both, _, width) = torch.tensor(table), spans[0].cache.shape
    attend = _function(kernels, "attend")

    def apply(depth: int, qkv: Tensor) -> Tensor:
        qkv, y = qkv.contiguous(), qkv.new_empty(rows, heads * width)
        attend(len(spans), described, depth, heads, both // 2, width, qkv, y)
        return y

    return apply
