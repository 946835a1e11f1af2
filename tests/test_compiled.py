"""The compiled kernels, against plain arithmetic."""

import logging
import shutil
import sys
from functools import partial

import pytest
import torch

from armrag.models.local.packed import attention, compiled, int8
from armrag.models.local.packed.attention import Span

pytestmark = pytest.mark.skipif(
    not (
        sys.platform == "linux" and torch.cpu.get_capabilities().get("avx2") and shutil.which("cc")
    ),
    reason="the kernels need Linux, AVX2 and a C compiler",
)


@pytest.fixture(params=[compiled.AVX2, compiled.VNNI], ids=lambda kernels: kernels.name)
def kernels(request):
    if not all(map(torch.cpu.get_capabilities().get, request.param.needs)):
        pytest.skip(f"this CPU cannot run the {request.param.name} kernels")
    return request.param


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """As in a first process, with nothing compiled."""
    monkeypatch.setenv("ARMRAG_CACHE", str(tmp_path / "cache"))
    compiled.library.cache_clear()
    yield tmp_path / "cache"
    compiled.library.cache_clear()


def layer(outputs, inputs):
    torch.manual_seed(0)
    weight = (torch.randn(outputs, inputs) * 18).clamp(-64, 64).round().to(torch.int8)
    return weight, torch.rand(outputs) + 0.5


def off_by(got, expected):
    return ((got - expected).norm(dim=1) / expected.norm(dim=1)).max()


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 7, 197])
@pytest.mark.parametrize(("outputs", "inputs"), [(16, 64), (50, 576), (333, 2112)])
def test_a_layer_follows_floats_and_a_row_ignores_its_batch(kernels, rows, outputs, inputs):
    weight, scale = layer(outputs, inputs)
    x, apply = torch.randn(rows, inputs), compiled.linear(kernels, weight, scale)
    assert off_by(apply(x), x @ weight.float().T * scale) < 0.02
    assert torch.equal(apply(x)[-1:], apply(x[-1:]))


def test_sums_do_not_overflow_where_inputs_line_up_with_the_largest_weights(kernels):
    torch.manual_seed(0)
    signs = torch.cat([torch.randn(30, 128).sign(), torch.ones(1, 128), -torch.ones(1, 128)])
    apply = compiled.linear(kernels, (signs * 64).to(torch.int8), torch.ones(32))
    for size in (1e-6, 1.0, 1e6):
        assert off_by(apply(signs * size), signs @ signs.T * 64 * size) < 0.04
    assert not apply(torch.zeros(2, 128)).any()


def test_a_row_that_is_not_a_number_stays_so_and_spoils_no_other(kernels):
    x = torch.ones(2, 128)
    x[0, 70] = torch.nan
    assert compiled.linear(kernels, *layer(16, 128))(x).isnan().sum(1).tolist() == [16, 0]


@pytest.mark.parametrize(("heads", "kv_heads", "width"), [(4, 4, 64), (6, 2, 128), (2, 1, 256)])
@pytest.mark.parametrize("sharpness", [1, 30])
def test_attention_equals_torchs_and_ignores_unused_room(
    kernels, heads, kv_heads, width, sharpness
):
    shapes = [
        (0, 0, 1),
        (0, 0, 71),
        (5, 0, 4),
        (64, 62, 6),
        (130, 63, 1),
        (3, 200, 3),
        (70, 9, 141),
        (0, 3, 13),
    ]

    def run(over, dtype):
        torch.manual_seed(0)
        spans = []
        for shared, start, count in shapes:
            prefix, own = (
                torch.randn(2, 2 * kv_heads, room, width).half().to(dtype)
                for room in (shared, start + count + 9)
            )
            own[:, :, start:] = torch.nan
            spans.append(Span([0] * count, prefix, start, own, 0))
        qkv = torch.randn(sum(len(span.ids) for span in spans), heads + 2 * kv_heads, width)
        qkv[:, :heads] *= sharpness
        return over(spans, heads)(1, qkv.half().float()), [span.cache.float() for span in spans]

    expected = run(attention.over, torch.float32)
    got = run(partial(compiled.attention, kernels), torch.float16)
    torch.testing.assert_close(got, expected, atol=1e-3, rtol=0, equal_nan=True)


def test_a_cache_with_no_room_is_refused(kernels):
    cache = torch.empty(1, 2, 4, 64, dtype=torch.float16)
    with pytest.raises(ValueError, match="room"):
        compiled.attention(kernels, [Span([0, 0], cache, 3, cache, 0)], 1)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_compiler_torchs_kernels_serve(kernels, compiler, fresh, monkeypatch, caplog):
    monkeypatch.setenv("CC", compiler)
    weight, scale = layer(32, 64)
    x = torch.randn(3, 64)
    with caplog.at_level(logging.INFO, "armrag"):
        assert compiled.library(kernels) is None
    assert "gcc" in caplog.text
    assert off_by(int8.linear(weight, scale, None)(x), x @ weight.float().T * scale) < 0.02
    assert not [*fresh.iterdir()]


def test_a_damaged_build_is_replaced(kernels, fresh, monkeypatch, tmp_path):
    assert compiled.library(kernels)
    (built,) = fresh.iterdir()
    monkeypatch.setenv("ARMRAG_CACHE", str(tmp_path))
    (tmp_path / built.name).write_bytes(b"")
    compiled.library.cache_clear()
    assert compiled.library(kernels)
    assert (tmp_path / built.name).stat().st_size == built.stat().st_size
