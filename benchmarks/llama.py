"""llama.cpp as a peer, through its C interface. `make bench-setup` compiles it for this CPU.

Its server reads the schema again for each slot. So the library is driven here as our own decoder
is: a prompt reuses whatever an earlier one shares with it, replies advance together, and repeated
text is guessed ahead.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
from peers import FOLDER, program
from scipy.special import log_softmax

from armrag.models import hub

os.environ["LLAMA_CPP_LIB_PATH"] = str(program("llama/build/bin"))  # the server's own build
import llama_cpp

QUANTISATIONS = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0")
CACHE_TOKENS, PASS_TOKENS = 8192, 1024
GUESSES_ALONE, GUESSES_IN_A_BATCH = ((8, 7), (5, 4), (3, 2), (2, 1)), ((24, 3),)
"""After a repeat of so many tokens, guess so many more."""

_SILENT = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(_SILENT, None)


def weights(name: str, quantisation: str) -> Path:
    """A model as a GGUF file, which llama.cpp's own code makes once."""
    file = FOLDER / f"gguf/{Path(name).name}-{quantisation}.gguf"
    if file.exists():
        return file
    file.parent.mkdir(exist_ok=True)
    scratch = file.with_suffix(".partial")
    if quantisation == "BF16":
        script = FOLDER / "llama/vendor/llama.cpp/convert_hf_to_gguf.py"
        command = [sys.executable, script, hub.locate(name, ["*.safetensors"])]
        subprocess.run([*command, "--outtype", "bf16", "--outfile", scratch], check=True)
    else:
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantisation}")
        if llama_cpp.llama_model_quantize(bytes(weights(name, "BF16")), bytes(scratch), options):
            raise SystemExit(f"llama.cpp could not quantise {name} as {quantisation}.")
    return scratch.rename(file)


@dataclass(eq=False)
class Slot:
    """One sequence in llama.cpp's cache, which holds its first `cached` tokens."""

    number: int
    tokens: list[int]
    cached: int
    prompt_length: int

    def guess(self, rules: Sequence[tuple[int, int]]) -> list[int]:
        """What followed the last tokens when they came before."""
        text = "".join(map(chr, self.tokens))
        for repeated, more in rules if len(text) > self.prompt_length else ():
            if (at := text.rfind(text[-repeated:], 0, len(text) - 1)) >= 0:
                return self.tokens[at + repeated : at + repeated + more]
        return []


class LlamaCpp:
    """A loaded model, with a cache for so many prompts."""

    def __init__(self, name: str, quantisation: str, prompts: int) -> None:
        llama_cpp.llama_backend_init()
        file = bytes(weights(name, quantisation))
        model = llama_cpp.llama_model_load_from_file(file, llama_cpp.llama_model_default_params())
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_seq_max, options.kv_unified = CACHE_TOKENS, prompts, True
        options.n_threads = options.n_threads_batch = len(os.sched_getaffinity(0))
        options.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
        self._context = llama_cpp.llama_init_from_model(model, options)
        self._cache = llama_cpp.llama_get_memory(self._context)
        self._vocabulary = llama_cpp.llama_model_get_vocab(model)
        self._batch = llama_cpp.llama_batch_init(PASS_TOKENS, 0, 1)
        self._slots: list[Slot] = []

    def loss(self, ids: list[int], count: int) -> float:
        """Summed negative log-likelihood of the last `count` tokens."""
        (logits,) = self._run([(self._open(ids[:-count]), ids[-count:-1])])
        return -float(log_softmax(logits, axis=1)[range(count), ids[-count:]].sum())

    def complete(self, prompts: Sequence[list[int]], max_tokens: int) -> list[list[int]]:
        """The greedy replies to a batch."""
        slots, live = [], []
        for prompt in prompts:
            slots.append(self._open(prompt))
            live += self._advance(slots[-1:], max_tokens)
        while live:
            live = self._advance(live, max_tokens)
        return [slot.tokens[slot.prompt_length :] for slot in slots]

    def _open(self, prompt: list[int]) -> Slot:
        slot = Slot(len(self._slots), list(prompt), 0, len(prompt))
        shared = {
            old.number: len(commonprefix([old.tokens[: old.cached], prompt[:-1]]))  # noqa: RUF071
            for old in self._slots
        }
        if shared:
            source = max(shared, key=shared.__getitem__)
            slot.cached = shared[source]
            llama_cpp.llama_memory_seq_cp(self._cache, source, slot.number, 0, slot.cached)
        self._slots.append(slot)
        return slot

    def _advance(self, slots: list[Slot], max_tokens: int) -> list[Slot]:
        """Run one pass, and return the slots whose replies go on."""
        rules = GUESSES_ALONE if len(slots) <= 4 else GUESSES_IN_A_BATCH
        work, live = [(slot, slot.guess(rules)) for slot in slots], []
        for (slot, guess), logits in zip(work, self._run(work), strict=True):
            for token, guessed in zip(logits.argmax(1).tolist(), [*guess, None], strict=True):
                slot.cached = len(slot.tokens)
                if llama_cpp.llama_vocab_is_eog(self._vocabulary, token):
                    break
                slot.tokens.append(token)
                if len(slot.tokens) - slot.prompt_length >= max_tokens:
                    break
                if token != guessed:
                    live.append(slot)
                    break
            llama_cpp.llama_memory_seq_rm(self._cache, slot.number, slot.cached, -1)
        return live

    def _run(self, work: Sequence[tuple[Slot, list[int]]]) -> list[Any]:
        """For each slot, the logits after its last token and after each of some more."""
        batch, row, wanted = self._batch, 0, []
        for slot, more in work:
            for place, token in enumerate([*slot.tokens[slot.cached :], *more], slot.cached):
                if row == PASS_TOKENS:
                    raise SystemExit(f"A pass of llama.cpp takes at most {PASS_TOKENS} tokens.")
                batch.token[row], batch.pos[row] = token, place
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, slot.number
                batch.logits[row] = place >= len(slot.tokens) - 1
                row += 1
            wanted.append(range(row - len(more) - 1, row))
            slot.cached = len(slot.tokens)
        batch.n_tokens = row
        if status := llama_cpp.llama_decode(self._context, batch):
            raise SystemExit(f"llama.cpp failed with status {status}.")
        return [np.stack([self._logits(row) for row in rows]) for rows in wanted]

    def _logits(self, row: int) -> Any:
        size = llama_cpp.llama_vocab_n_tokens(self._vocabulary)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._context, row), (size,))
