"""The training loop, on accelerate, so that `accelerate launch` spreads it over devices.

Its checkpoint is one safetensors file, since accelerate's and Trainer's keep the optimiser's state
in a pickle. Batches, dropout and the learning rate follow from the step, so nothing else is needed.
"""

import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from armrag.core.errors import ArmragError, InputError
from armrag.core.records import Progress, digest
from armrag.models import checkpoints
from armrag.studies.plots import line_chart

_STATE = "training.safetensors"
_WARM_UP = 0.1
_RECENT_STEPS = 20
_LARGE_VOCABULARY = 10_000


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long to train, and where the result goes."""

    out: Path
    epochs: int
    batch_size: int
    save_every: int
    seed: int

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch_size, self.save_every) < 1:
            raise InputError("Give epochs, batch size and steps between checkpoints 1 or more.")
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"{self.out} is a file. Give --out a folder.")


@dataclass(frozen=True, kw_only=True)
class TrainReport:
    """The losses are means over the first and the last 20 steps."""

    out: str
    examples: int
    steps: int
    resumed_at: int
    first_loss: float
    last_loss: float
    recall_before: float | None = None
    recall_after: float | None = None
    held_out: int = 0


class Loop:
    """Fits a module that maps a list of examples to their mean loss.

    `rates` gives the peak learning rate of each part that learns. `identity` is whatever must be
    the same for a checkpoint to be resumed.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        rates: Mapping[torch.nn.Module, float],
        schedule: Schedule,
        identity: object,
    ) -> None:
        unused = DistributedDataParallelKwargs(find_unused_parameters=True)  # such as BERT's pooler
        self._accelerator = Accelerator(kwargs_handlers=[unused])
        self.is_main = bool(self._accelerator.is_main_process)
        self._schedule, self._rates = schedule, list(rates.values())
        self._batch_size = schedule.batch_size * self._accelerator.num_processes
        plan = (schedule.epochs, self._batch_size, schedule.seed, self._rates)
        self.version = digest(identity, plan)
        module.requires_grad_(False)
        groups = [{"params": list(part.requires_grad_().parameters())} for part in rates]
        optimiser = torch.optim.AdamW(groups, fused=True)
        self._module, self._optimiser = self._accelerator.prepare(module, optimiser)
        is_alone = self._accelerator.num_processes == 1 and self._accelerator.device.type == "cpu"
        self._tables = _sparse_tables(module) if is_alone else []
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self._losses: list[float] = []
        self._resume()

    def run(
        self,
        examples: Sequence[Any],
        on_progress: Callable[[Progress], None] | None,
        *,
        one_by_one: bool = False,
    ) -> TrainReport:
        """Train to the end. `one_by_one` sums a batch's gradients an example at a time."""
        schedule, accelerator, losses = self._schedule, self._accelerator, self._losses
        per_epoch, resumed_at = math.ceil(len(examples) / self._batch_size), len(losses)
        steps = schedule.epochs * per_epoch

        @lru_cache(1)
        def order(epoch: int) -> list[Any]:
            return random.Random(f"{schedule.seed} {epoch}").sample(examples, len(examples))

        for step in range(resumed_at, steps):
            epoch, at = divmod(step, per_epoch)
            batch = order(epoch)[at * self._batch_size : (at + 1) * self._batch_size]
            own = batch[accelerator.process_index :: accelerator.num_processes] or batch[:1]
            torch.manual_seed(int(digest(schedule.seed, step, accelerator.process_index), 16))
            share = min(
                (step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps), 1
            )
            losses.append(self._step([[each] for each in own] if one_by_one else [own], share))
            if self.is_main and (len(losses) % schedule.save_every == 0 or len(losses) == steps):
                self._save()
            if self.is_main and on_progress:
                recent = float(np.mean(losses[-_RECENT_STEPS:]))
                on_progress(Progress("Training", step + 1, steps, loss=recent))
        accelerator.wait_for_everyone()
        count = min(_RECENT_STEPS, -(-steps // 2))
        return TrainReport(
            out=str(schedule.out),
            examples=len(examples),
            steps=steps,
            resumed_at=resumed_at,
            first_loss=float(np.mean(losses[:count])),
            last_loss=float(np.mean(losses[-count:])),
        )

    def write_settings(self, **settings: object) -> None:
        """Mark the folder as a finished checkpoint."""
        text = json.dumps({"version": self.version, **settings}, indent=2)
        (self._schedule.out / checkpoints.SETTINGS).write_text(text, encoding="utf-8")

    def _step(self, parts: list[list[Any]], share_of_rate: float) -> float:
        accelerator = self._accelerator
        total = torch.zeros((), device=accelerator.device)
        for table in self._tables:
            table.grad = torch.zeros_like(table)
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._module):
                loss = self._module(part) / len(parts)
                accelerator.backward(loss)
            total += loss.detach()
        if not math.isfinite(mean := accelerator.reduce(total, "mean").item()):
            raise ArmragError("The loss is no longer finite. Lower the rates, in another --out.")
        accelerator.clip_grad_norm_(self._parameters, 1.0)
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * share_of_rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        return float(mean)

    def _save(self) -> None:
        out, losses = self._schedule.out, self._losses
        tensors = {"losses": torch.tensor(losses, dtype=torch.double)}
        for number, parameter in enumerate(self._parameters):
            parts = {"weight": parameter.data, **self._optimiser.state.get(parameter, {})}
            tensors |= {f"{number}.{name}": part.contiguous() for name, part in parts.items()}
        out.mkdir(parents=True, exist_ok=True)
        save_file(tensors, out / f"{_STATE}.partial", {"version": self.version})
        (out / f"{_STATE}.partial").replace(out / _STATE)
        ends = range(1, len(losses) + 1)
        smooth = {end: float(np.mean(losses[max(0, end - _RECENT_STEPS) : end])) for end in ends}
        lines = {"each step": dict(enumerate(losses, 1)), f"mean of {_RECENT_STEPS}": smooth}
        line_chart(out / "loss.png", lines, "Training loss", "step", "negative log-likelihood")

    def _resume(self) -> None:
        out = self._schedule.out
        other = InputError(f"{out} holds other work, or a run with other settings. Change --out.")
        if not (out / _STATE).exists():
            if out.exists() and any(file.suffix != ".partial" for file in out.iterdir()):
                raise other
            return
        saved = self._optimiser.state_dict()
        try:
            with safe_open(out / _STATE, framework="pt") as file:
                if file.metadata()["version"] != self.version:
                    raise other
                self._losses += file.get_tensor("losses").tolist()
                for key in set(file.keys()) - {"losses"}:
                    number, name = key.split(".")
                    if name == "weight":
                        self._parameters[int(number)].data.copy_(file.get_tensor(key))
                    else:
                        state = saved["state"].setdefault(int(number), {})
                        state[name] = file.get_tensor(key).clone()  # the file is to be replaced
        except SafetensorError as error:
            raise InputError(f"{out / _STATE} is damaged. Change --out to start again.") from error
        self._optimiser.load_state_dict(saved)


def _sparse_tables(module: torch.nn.Module) -> list[torch.Tensor]:
    """Have each backward pass add only its own rows to a vocabulary's gradient, not all."""
    tables = []
    for part in module.modules():
        if isinstance(part, torch.nn.Embedding) and part.num_embeddings >= _LARGE_VOCABULARY:
            part.sparse = True
            tables.append(part.weight)
    return [table for table in dict.fromkeys(tables) if table.requires_grad]
