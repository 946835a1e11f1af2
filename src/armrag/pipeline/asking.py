"""Answer one question, in any way of decoding, and say what the answer drew on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

from armrag.core.errors import InputError
from armrag.core.parallel import in_order
from armrag.core.records import Answer, Decoding, Hit, Problem
from armrag.pipeline import citations
from armrag.pipeline.answering import Answerer, vote_settings, with_cost_of
from armrag.pipeline.marginalising import MARGINAL_DECODINGS, Mixture, check_decoding, marginalise
from armrag.pipeline.prompts import Prompt
from armrag.tasks.spans import visible

_CITED_POSTERIOR = 0.2


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How a reply is to be made from the retrieved entries."""

    answerer: Answerer
    decode: str
    samples: int
    beams: int
    seed: int

    def __post_init__(self) -> None:
        if self.decode not in (known := get_args(Decoding)):
            raise InputError(f"There is no decoding {self.decode!r}. Use {', '.join(known)}.")
        if min(self.samples, self.beams) < 1:
            raise InputError("Give samples and beams 1 or more.")
        check_decoding(self.answerer, self.decode)

    def answer(self, question: str, on_text: Callable[[str], None] | None) -> Answer:
        """The answer. `on_text` receives all of its text, as early as that is known."""
        answerer, problem, said = self.answerer, Problem(question), []
        hits = answerer.hints(question)
        if not hits and answerer.needs_evidence():
            answer = Answer(question, citations.NOT_FOUND, None, (), (), found=False)
        else:

            def say(piece: str) -> None:
                said.append(piece)
                if on_text:
                    on_text(piece)

            answer = self._explained(question, self.write(problem, hits, on_text and say))
        if on_text and (rest := answer.text[len("".join(said)) :]):
            on_text(rest)
        return answer

    def write(
        self, problem: Problem, hits: Sequence[Hit], on_text: Callable[[str], None] | None = None
    ) -> Mixture:
        """A reply to a problem, from those entries."""
        answerer = self.answerer
        if self.decode in MARGINAL_DECODINGS and (
            mixture := marginalise(answerer, problem, hits, self.decode, self.beams)
        ):
            return mixture
        prompt = answerer.prompt(problem, hits)
        if self.decode == "vote":
            return self._vote(problem, prompt)
        reply, prompt = answerer.write(prompt, on_text=on_text)
        return Mixture(reply, (), prompt)

    def _vote(self, problem: Problem, prompt: Prompt) -> Mixture:
        answerer = self.answerer
        draws = [vote_settings(self.seed, problem.question, index) for index in range(self.samples)]
        workers = answerer.model.concurrency
        written = list(in_order(lambda draw: answerer.write(prompt, *draw), draws, workers))
        replies = [reply for reply, _ in written]
        winner, votes = answerer.vote(replies, prompt)
        reply = with_cost_of(winner, replies)
        notes = (f"{votes} of {self.samples} samples gave this answer.",)
        return Mixture(reply, (), written[replies.index(winner)][1], notes=notes)

    def _explained(self, question: str, written: Mixture) -> Answer:
        reply, prompt, notes = written.reply, written.prompt, list(written.notes)
        found = not (prompt.may_decline and citations.is_not_found(visible(reply.text)))
        text, numbers = reply.text, []
        if found and prompt.passages:
            numbers = _citations(question, written, notes)
            if (
                prompt.is_prose
                and numbers
                and not set(numbers) & set(citations.cited(visible(text)))
            ):
                text = citations.with_citations(text, numbers)
        if not self.answerer.with_rationales:
            notes.append("Hints are off, since tune found that they do not help. -k shows them.")
        if prompt.dropped:
            notes.append(
                f"Dropped {prompt.dropped} of {prompt.dropped + len(prompt.hints)} hints to fit "
                "the model's window. If it is larger, say so with --window."
            )
        if reply.cut_off:
            notes.append("The reply was cut off. If it needs more room, raise --max-tokens.")
        elif not reply.text.strip():
            notes.append("The model gave no text.")
        return Answer(
            question=question,
            text=text,
            answer=self.answerer.short_answer(reply, prompt) if found else None,
            sources=written.sources,
            prompt=prompt.messages,
            citations=tuple(numbers),
            tokens=written.tokens,
            found=found,
            notes=tuple(notes),
            cut_off=reply.cut_off,
            prompt_tokens=reply.prompt_tokens,
            output_tokens=reply.output_tokens,
        )


def _citations(question: str, written: Mixture, notes: list[str]) -> list[int]:
    """The model's own, or the posterior's, or else those that the reply's wording suggests."""
    text, prompt = visible(written.reply.text), written.prompt
    if shares := [hit.posterior or 0.0 for hit in written.weighted]:
        least = min(_CITED_POSTERIOR, max(shares))
        return [number for number, share in enumerate(shares, 1) if share >= least]
    own = citations.cited(text) if prompt.is_numbered else []
    if invented := [f"[{number}]" for number in own if not 1 <= number <= len(prompt.passages)]:
        notes.append(f"The model cites {', '.join(invented[:5])}, which it was not shown.")
    if real := [number for number in own if 1 <= number <= len(prompt.passages)]:
        return real
    matched = citations.supporting(text, question, prompt.passages)
    if prompt.is_prose:
        notes.append(
            "The model cited nothing, so the citations are matched by wording."
            if matched
            else "The model cited nothing, and no passage shares the answer's wording. Check it."
        )
    return matched
