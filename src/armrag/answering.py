"""From a question to a reply: choose hints, build the prompt, call the model, count votes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from armrag.errors import RequestRefusedError
from armrag.memory import Memory
from armrag.models import Model
from armrag.prompts import Prompt
from armrag.records import Hit, Problem, Reply, Request, digest, problem_key
from armrag.verifiers import Verifier, open_verifier

VOTE_TEMPERATURE = 0.7
DEFAULT_SAMPLES = 5


@dataclass(frozen=True)
class Answerer:
    """A model, a memory and the settled choices for one piece of work."""

    model: Model
    memory: Memory
    verifier: Verifier | None
    instructions: str
    retriever: str | None
    k: int
    floor: float | Literal["auto"]
    where: Mapping[str, object]

    def hints(self, question: str, *, others_only: bool = False) -> list[Hit]:
        """Relevant rationales; with `others_only`, none for this very problem."""
        hits = self.memory.search(
            question,
            self.k and self.k + others_only,
            retriever=self.retriever,
            kind="rationale",
            where=self.where,
            floor=self.floor,
        )
        own = problem_key(question) if others_only else None
        return [hit for hit in hits if hit.entry.problem != own][: self.k]

    def prompt(self, problem: Problem, hints: Sequence[Hit], addition: str = "") -> Prompt:
        """A prompt that fits the model's window."""
        verifier = self.verifier
        system = verifier.system_prompt(self.instructions) if verifier else self.instructions
        question = verifier.pose(problem) if verifier else problem.question
        return Prompt(system, tuple(hints), question + addition, verifier).fitted(self.model)

    def write(
        self,
        prompt: Prompt,
        temperature: float = 0.0,
        seed: int = 0,
        on_text: Callable[[str], None] | None = None,
    ) -> tuple[Reply, Prompt]:
        """A reply, and the prompt that got it: a server that refuses gets fewer hints."""
        while True:
            request = Request(prompt.messages, temperature, seed, on_text)
            try:
                return self.model.generate(request), prompt
            except RequestRefusedError:
                if not prompt.hints:
                    raise
                prompt = prompt.keeping(prompt.hints[:-1])

    def short_answer(self, reply: Reply) -> str | None:
        """The answer within a reply. One that was cut off has none."""
        return None if reply.cut_off else self._reader.extract(reply.text)

    def vote(self, replies: Sequence[Reply]) -> tuple[Reply, int]:
        """The first reply with the commonest answer, and how many gave that answer."""
        answers = map(self.short_answer, replies)
        ballots = [None if answer is None else self._reader.ballot(answer) for answer in answers]
        counted = Counter(ballot for ballot in ballots if ballot is not None)
        if not counted:
            return replies[0], 0
        winner, votes = counted.most_common(1)[0]
        return replies[ballots.index(winner)], votes

    @property
    def _reader(self) -> Verifier:
        return self.verifier or open_verifier("exact")


def vote_settings(seed: int, question: str, index: int) -> tuple[float, int]:
    """Temperature and seed for one sample. The first is greedy, and wins ties."""
    return (VOTE_TEMPERATURE, derive_seed(seed, question, index)) if index else (0.0, 0)


def derive_seed(*parts: object) -> int:
    """A seed that differs for each call, yet is the same in each run."""
    return int(digest(*parts), 16) % 2**31
