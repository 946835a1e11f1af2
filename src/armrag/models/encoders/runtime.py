"""Run a small network on ONNX Runtime if it has an ONNX file, and else on torch."""

import inspect
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from armrag.core.errors import InputError, require_extra
from armrag.core.parallel import on_torch_thread
from armrag.core.records import Vectors
from armrag.models import weights
from armrag.models.encoders.recipe import Inputs

_ONNX_FILES = ["onnx/model.onnx", "model.onnx"]
WEIGHT_FILES = [*_ONNX_FILES, "*.safetensors"]
_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_BATCH = 16
_LIKE_CHARACTERS = 100

Network = Callable[[Inputs], Vectors]


def open_network(name: str, folder: Path, class_name: str) -> Network:
    """A function from token ids to the network's first output."""
    if onnx := [folder / file for file in _ONNX_FILES if (folder / file).exists()]:
        return on_onnx(onnx[0])
    require_extra("local", f"{name}, with no ONNX file,", "torch", "transformers")
    return on_torch(folder, class_name)


def by_length(texts: list[str], run: Callable[[list[str]], Vectors]) -> Vectors:
    """A row for each text, from batches of like length, which need little padding."""
    order = np.argsort([len(text) for text in texts])
    batches: list[list[int]] = []
    for at in order:
        last = batches[-1] if batches else []
        if 0 < len(last) < _BATCH and len(texts[at]) <= len(texts[last[0]]) + _LIKE_CHARACTERS:
            last.append(at)
        else:
            batches.append([at])
    return np.concatenate([run([texts[i] for i in batch]) for batch in batches])[np.argsort(order)]


def one_by_one(texts: list[str], run: Callable[[list[str]], Vectors]) -> Vectors:
    """A row for each text, with a text on each core.

    Nothing is padded, the work stays in the core's cache, and a quantised network's rounding does
    not hang on a text's neighbours.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = max(1, int(limit)) if limit.isdecimal() else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        return np.concatenate([*pool.map(run, ([text] for text in texts))])


def has_gpu() -> bool:
    """Whether torch can use one. It is imported only where a driver is installed."""
    is_likely = shutil.which("nvidia-smi") and find_spec("torch") and find_spec("transformers")
    return bool(is_likely) and weights.device() != "cpu"


def forward(model: Any, inputs: Inputs) -> Any:
    """A torch network's first output."""
    import torch

    taken = inspect.signature(model.forward).parameters
    tensors = {k: torch.from_numpy(v).to(model.device) for k, v in inputs.items() if k in taken}
    return model(**tensors)[0]


def on_onnx(file: Path, threads: int = 0) -> Network:
    """On the CPU, unless onnxruntime-gpu is installed. `threads` are for each call."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    # Idle threads would otherwise spin, and take the cores from a local model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = ["CPUExecutionProvider"]
    if not threads and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    try:
        session = onnxruntime.InferenceSession(file, options, providers=providers)
    except Exception as error:  # the library's errors share no class
        raise InputError(
            f"Cannot load {file} ({str(error).splitlines()[0][:200]}). Export or download it again."
        ) from error
    wanted = [item.name for item in session.get_inputs()]
    if unknown := sorted(set(wanted) - _INPUTS):
        raise InputError(
            f"{file} needs the input {unknown[0]}. Export it again for feature extraction."
        )

    def run(inputs: Inputs) -> Vectors:
        given = inputs | {"position_ids": np.indices(inputs["input_ids"].shape, np.int64)[1]}
        return np.asarray(session.run(None, {name: given[name] for name in wanted})[0])

    return run


def on_torch(folder: Path, class_name: str) -> Network:
    """On a GPU if there is one."""
    import torch

    model = on_torch_thread(lambda: weights.load_float(class_name, folder).to(weights.device()))

    @torch.inference_mode()
    def run(inputs: Inputs) -> Vectors:
        return np.asarray(forward(model, inputs).cpu().numpy())

    return lambda inputs: on_torch_thread(lambda: run(inputs))
