"""A DSPy module that supplies demonstrations from a memory. It needs `dspy`."""

import asyncio
from collections.abc import Callable
from typing import Any

import dspy

from armrag.errors import InputError
from armrag.memory import Memory
from armrag.records import Entry, Hit, alternatives


class WithMemory(dspy.Module):  # type: ignore[misc]
    """Wraps a `Predict` or a `ChainOfThought`, and gives each call the nearest rationales.

    The question is `input_field`, by default the signature's first input. An entry's answer fills
    the last output, and its rationale `reasoning`. `search` goes to `Memory.search`. A prediction's
    `sources` are the hits.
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
        # Optimisers copy a program deeply, and leave a function as it is.
        self._find: Callable[[str], list[Hit]] = lambda text: memory.search(
            text, **{"floor": "auto", **search, "kind": "rationale"}
        )

    def forward(self, **inputs: Any) -> Any:
        """One prediction."""
        hits = self._find(str(inputs.get(self._input, "")))
        return _with_sources(self.program(**inputs, demos=self._demos(hits)), hits)

    async def aforward(self, **inputs: Any) -> Any:
        """The same, to be awaited."""
        hits = await asyncio.to_thread(self._find, str(inputs.get(self._input, "")))
        return _with_sources(await self.program.acall(**inputs, demos=self._demos(hits)), hits)

    def _demos(self, hits: list[Hit]) -> list[Any]:
        return [*self.program.demos, *(self._demo(hit.entry) for hit in reversed(hits))]

    def _demo(self, entry: Entry) -> Any:
        outputs, answer = [*self.program.signature.output_fields], alternatives(entry.answer)[:1]
        shown = "".join(answer) if entry.verifier != "tests" else ""  # tests are no answer
        fields = {self._input: entry.asked, outputs[-1]: shown or entry.rationale}
        if "reasoning" in outputs:
            fields["reasoning"] = entry.rationale
        return dspy.Example(**fields).with_inputs(self._input)


def _with_sources(prediction: Any, hits: list[Hit]) -> Any:
    if "sources" not in prediction:
        prediction.sources = hits
    return prediction
