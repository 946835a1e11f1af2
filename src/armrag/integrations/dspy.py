"""A DSPy module that supplies demonstrations from a memory. It needs `dspy`."""

import asyncio
import os
from copy import deepcopy
from typing import Any

import dspy

from armrag.core.answers import Hit
from armrag.core.entries import Solution
from armrag.core.errors import InputError
from armrag.core.passwords import split_password
from armrag.core.records import alternatives
from armrag.memory.collection import Memory
from armrag.pipeline.recall import working_solutions


class WithMemory(dspy.Module):  # type: ignore[misc]
    """Wraps a `Predict` or a `ChainOfThought`, and gives each call the nearest rationales.

    The question is `input_field`, by default the signature's first input. An entry's answer fills
    the last output, and its rationale `reasoning`. Where the model is shown no such field, the
    rationale follows the question. `search` goes to `Memory.search`. A prediction's `sources` are
    the hits.
    """

    def __init__(
        self, program: Any, memory: Memory, input_field: str | None = None, **search: Any
    ) -> None:
        super().__init__()
        self.program = getattr(program, "predict", program)
        if not isinstance(self.program, dspy.Predict):
            raise InputError("WithMemory wraps one dspy.Predict or dspy.ChainOfThought.")
        signature = self.program.signature
        self._input = input_field or next(iter(signature.input_fields))
        if self._input not in signature.input_fields:
            raise InputError(f"Give input_field one of: {', '.join(signature.input_fields)}.")
        self._find = _Finder(memory, {"floor": "auto", **search, "kind": "rationale"})

    def forward(self, **inputs: Any) -> Any:
        """One prediction."""
        hits = self._find(str(inputs.get(self._input, "")))
        return _with_sources(self.program(**inputs, demos=self._demos(hits, inputs)), hits)

    async def aforward(self, **inputs: Any) -> Any:
        """The same, to be awaited."""
        hits = await asyncio.to_thread(self._find, str(inputs.get(self._input, "")))
        demos = self._demos(hits, inputs)
        return _with_sources(await self.program.acall(**inputs, demos=demos), hits)

    def _demos(self, hits: list[Hit], inputs: dict[str, Any]) -> list[Any]:
        has_field = self._shows_reasoning(inputs)
        return [
            *self.program.demos,
            *(self._demo(hit.solution, has_field) for hit in reversed(hits)),
        ]

    def _shows_reasoning(self, inputs: dict[str, Any]) -> bool:
        """DSPy takes the field out for a model that reasons natively."""
        signature = self.program.signature
        if (field := signature.output_fields.get("reasoning")) is None:
            return False
        adapt = getattr(field.annotation, "adapt_to_native_lm_feature", None)
        model = inputs.get("lm") or self.program.lm or dspy.settings.lm
        if adapt is None or not isinstance(model, dspy.BaseLM):
            return True
        config = {**self.program.config, **inputs.get("config", {})}
        return "reasoning" in adapt(signature, "reasoning", model, config).output_fields

    def _demo(self, entry: Solution, has_field: bool) -> Any:
        outputs, answer = [*self.program.signature.output_fields], alternatives(entry.answer)[:1]
        shown = "".join(answer) if entry.verifier != "tests" else ""  # tests are no answer
        fields = {self._input: entry.asked, outputs[-1]: shown or entry.rationale}
        if "reasoning" in outputs:
            fields["reasoning"] = entry.rationale
        if not has_field and shown not in {"", entry.rationale}:
            # In the output, it would teach the model to put its own working there.
            fields[self._input] += f"\n\nWorked solution: {entry.rationale}"
        return dspy.Example(**fields).with_inputs(self._input)


class _Finder:
    """Copies of a program share the open memory. A saved program holds only where it is."""

    def __init__(self, memory: Memory, options: dict[str, Any]) -> None:
        self._memory, self._options = memory, options
        place = os.fspath(memory.path)
        self._place = split_password(place)[0] if "://" in place else os.path.abspath(place)

    def __call__(self, text: str) -> list[Hit]:
        return working_solutions(self._memory, text, **self._options)

    def __deepcopy__(self, _copied: object) -> "_Finder":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        encoder = self._memory.encoder
        server = encoder.base_url and split_password(encoder.base_url)[0]
        opening = {
            "encoder": encoder.chosen,
            "base_url": server,
            "owner": self._memory.owner or None,
        }
        return _reopened, (self._place, self._memory.collection, opening, self._options)


def _reopened(
    place: str, collection: str, opening: dict[str, Any], options: dict[str, Any]
) -> _Finder:
    if "://" not in place and not os.path.exists(place):
        raise InputError(f"This program's memory, {place}, is not there. Copy it to that path.")
    return _Finder(Memory(place, collection, **opening), options)


def _with_sources(prediction: Any, hits: list[Hit]) -> Any:
    if "sources" not in prediction:
        prediction = deepcopy(prediction)  # optimisers save the traced one as a demonstration
        prediction.sources = hits
    return prediction
