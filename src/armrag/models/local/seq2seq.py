"""Open a sequence-to-sequence model: in int8 if it keeps its behaviour there, else in float."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from armrag.core.errors import InputError
from armrag.models import weights
from armrag.models.base import Node
from armrag.models.local import checks, packed
from armrag.models.local.chat import PlainFormat
from armrag.models.local.jobs import Finished, Reader, ReplyJob
from armrag.models.local.sampling import choose
from armrag.models.local.seq2seq_network import LAYOUTS, Seq2SeqNetwork, Seq2SeqReading

_BATCH_TOKENS = 2000
_WORTH_QUANTISING = 30_000_000
_CALIBRATION_CHARACTERS = 900


class Seq2SeqEngine(Reader):
    """Runs one batch to its end at a time, on a GPU if there is one."""

    def __init__(self, folder: Path, *, quantised: bool = True) -> None:
        self.network = _open(folder, quantised)

    def read(self, prompts: list[list[int]], line_ends: set[int]) -> Seq2SeqReading:
        """Read some prompts, so that replies to them can be scored."""
        return Seq2SeqReading(self.network, prompts)

    def advance(self, jobs: list[ReplyJob]) -> list[ReplyJob]:
        """Finish the oldest jobs."""
        sizes = accumulate(len(job.prompt) for job in jobs)
        batch = jobs[: max(1, sum(size <= _BATCH_TOKENS for size in sizes))]
        reading = Seq2SeqReading(self.network, [job.prompt for job in batch])
        draws = [torch.Generator().manual_seed(job.seed) for job in batch]
        nodes: list[Node] = [(z, ()) for z in range(len(batch))]
        while nodes:
            rows, nodes = zip(nodes, reading.next(nodes).cpu(), strict=True), []
            for (z, ids), row in rows:
                job = batch[z]
                token = choose(row, job, draws[z])
                if token in reading.stop_ids:
                    job.out.put(Finished(cut_off=False))
                    continue
                job.out.put(token)
                if job.cancelled or len(ids) + 1 >= job.max_tokens:
                    job.out.put(Finished(cut_off=True))
                else:
                    nodes.append((z, (*ids, token)))
        return jobs[len(batch) :]


@torch.inference_mode()
def _open(folder: Path, quantised: bool) -> Seq2SeqNetwork:
    if (layout := weights.read_json(folder / "config.json").get("model_type")) not in LAYOUTS:
        raise InputError(
            f"Of sequence-to-sequence models, armrag runs T5 and BART, and {folder} is {layout}. "
            "Choose another --model."
        )
    model = weights.load_generator(folder)
    if torch.cuda.is_available():
        return Seq2SeqNetwork(model.cuda(), _in_float)
    if not (quantised and packed.kernels()) or model.num_parameters() < _WORTH_QUANTISING:
        return Seq2SeqNetwork(model, _in_float)

    form = PlainFormat(folder)
    peaks: dict[Any, Tensor] = {}

    def recording(*layers: Any) -> packed.Linear:
        def apply(x: Tensor) -> Tensor:
            peaks.setdefault(layers[0], x.abs().amax(0))
            return torch.cat([layer(x) for layer in layers], 1)

        return apply

    original, text = (
        Seq2SeqNetwork(model, recording),
        checks.calibration()[:_CALIBRATION_CHARACTERS],
    )
    _loss(original, form, [(text, text[: len(text) // 4])])
    expected = _loss(original, form, checks.COPIES)
    small = Seq2SeqNetwork(model, lambda *layers: _in_int8(layers, peaks[layers[0]]))
    if checks.passes(_loss(small, form, checks.COPIES), expected, "int8"):
        return small
    return Seq2SeqNetwork(model, _in_float)


def _fused(layers: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    return torch.cat([layer.weight for layer in layers]), bias


def _in_float(*layers: Any) -> packed.Linear:
    weight, bias = _fused(layers)
    return lambda x: functional.linear(x, weight, bias)


def _in_int8(layers: Sequence[Any], peak: Tensor) -> packed.Linear:
    """Part of each input channel's size is first moved into the weights (SmoothQuant)."""
    weight, bias = _fused(layers)
    peak = peak.clamp(min=float(peak.median()) + 1e-5)  # calibration leaves some channels silent
    shrink = (weight.abs().amax(0).clamp(min=1e-5) / peak).sqrt()
    layer = packed.quantised_layer(weight / shrink, bias)
    return lambda x: layer(x * shrink)


def _loss(network: Seq2SeqNetwork, form: PlainFormat, pairs: Sequence[tuple[str, str]]) -> float:
    reading = Seq2SeqReading(
        network, [form.encode([{"role": "user", "content": p}]) for p, _ in pairs]
    )
    targets = [form.target(reply.strip()) for _, reply in pairs]
    rows = reading.next([(z, ids[:at]) for z, ids in enumerate(targets) for at in range(len(ids))])
    wanted = torch.tensor([token for ids in targets for token in ids])
    return functional.nll_loss(rows, wanted, reduction="sum").item()
