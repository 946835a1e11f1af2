"""Build and call `avx2.c`. It needs Linux and a C compiler, and torch's kernels serve without."""

import ctypes
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from armrag.core.records import digest
from armrag.models import checkpoints
from armrag.models.local.packed.attention import Span

_log = logging.getLogger(__name__)

_SOURCE = Path(__file__).with_suffix(".c")
_FLAGS = ("-O3", "-mavx2", "-mfma", "-mf16c", "-fopenmp", "-shared", "-fPIC")
_BUILD_SECONDS = 120
_BLOCK, _PANEL, _ROWS, _OFFSET, _WIDEST, _START_BYTES = 64, 16, 4, 64, 256, 4
"""As in the C source."""


@cache
def library() -> ctypes.CDLL | None:
    """The kernels, compiled the first time that any process needs them."""
    able = torch.cpu.get_capabilities()
    if sys.platform != "linux" or not all(map(able.get, ("avx2", "fma3", "f16c"))):
        return None
    compiler = os.environ.get("CC") or "cc"
    recipe = digest(_SOURCE.read_text(encoding="utf-8"), compiler, _FLAGS)
    file = checkpoints.cache_folder() / f"avx2-{recipe}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(file))
    try:
        _build(compiler, file)
        return ctypes.CDLL(str(file))
    except (OSError, ValueError, subprocess.SubprocessError):
        _log.info("Install gcc to run local models faster on this CPU. %r did not serve.", compiler)
        return None


def _build(compiler: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    scratch = file.with_suffix(f".{os.getpid()}.partial")
    command = [*shlex.split(compiler), *_FLAGS, str(_SOURCE), "-o", str(scratch), "-lm"]
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=_BUILD_SECONDS)
        scratch.replace(file)
    finally:
        scratch.unlink(missing_ok=True)


def _call(name: str, *values: int | Tensor) -> None:
    """Tensors must be contiguous."""
    words = [each if isinstance(each, int) else each.data_ptr() for each in values]
    getattr(library(), name)(*map(ctypes.c_int64, [*words, torch.get_num_threads()]))


def can_multiply(weight: Tensor) -> bool:
    """Whether `linear` takes a layer of this shape."""
    return weight.shape[1] % _BLOCK == 0


def linear(weight: Tensor, scale: Tensor) -> Callable[[Tensor], Tensor]:
    """A layer from whole weights (out, in), none beyond 64, and each output's scale."""
    outputs, inputs = weight.shape
    blocks, spare = inputs // _BLOCK, -outputs % _PANEL
    panels = (outputs + spare) // _PANEL
    weight = torch.nn.functional.pad(weight, (0, 0, 0, spare))
    scale = torch.nn.functional.pad(scale.float(), (0, spare))
    halves = torch.eye(2).repeat_interleave(2, 0).repeat(_BLOCK // 4, 1)
    squares = [
        (part.view(-1, blocks, _BLOCK).float().square_() @ halves).amax(0)
        for part in weight.split(256)
    ]
    lengths = torch.stack(squares).amax(0).sqrt_()
    fours = (weight.view(torch.uint8) + _OFFSET).view(torch.int32)
    packed = fours.view(panels, _PANEL, -1).mT.contiguous()

    def apply(x: Tensor) -> Tensor:
        x, rows = x.float().contiguous().view(len(x), inputs), len(x)
        tiles = torch.empty(rows + _ROWS, blocks, _BLOCK + _START_BYTES, dtype=torch.int8)
        steps, y = x.new_empty(rows), x.new_empty(rows, outputs + spare)
        _call("linear", rows, blocks, panels, x, packed, scale, lengths, tiles, steps, y)
        return y[:, :outputs]

    return apply


def can_attend(head_width: int) -> bool:
    """Whether `attention` takes heads of this width."""
    return head_width % 64 == 0 and head_width <= _WIDEST


def attention(spans: Sequence[Span], heads: int) -> Callable[[int, Tensor], Tensor]:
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

    def apply(depth: int, qkv: Tensor) -> Tensor:
        qkv, y = qkv.contiguous(), qkv.new_empty(rows, heads * width)
        _call("attend", len(spans), described, depth, heads, both // 2, width, qkv, y)
        return y

    return apply
