"""Answer once under each retrieved entry, and sum the entry out."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armrag.core.errors import InputError
from armrag.core.parallel import in_order, on_torch_thread
from armrag.core.records import Hit, Problem, Reply, Token
from armrag.models.base import Scorer
from armrag.models.decoding.marginals import log_marginal, log_posterior, log_prior
from armrag.models.remote import RemoteModel
from armrag.pipeline import citations
from armrag.pipeline.answering import Answerer, with_cost_of
from armrag.pipeline.prompts import Prompt
from armrag.tasks.spans import visible

MARGINAL_DECODINGS = ("sequence", "sequence-fast", "token")
DEFAULT_BEAMS = 4


@dataclass(frozen=True)
class Mixture:
    """A reply, with the weighted entries that it is summed over, if it is."""

    reply: Reply
    weighted: tuple[Hit, ...]
    prompt: Prompt
    """That of the entry with the highest posterior."""
    tokens: tuple[Token, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[Hit, ...]:
        """The weighted entries, then whatever else the prompt shows."""
        kinds = {hit.entry.kind for hit in self.weighted}
        return (*self.weighted, *(hit for hit in self.prompt.hints if hit.entry.kind not in kinds))


def prompts_by_entry(
    answerer: Answerer, problem: Problem, hits: Sequence[Hit]
) -> dict[int, Prompt]:
    """A prompt for each passage that fits, or with no passages, for each rationale, by place.

    Where there are both, every passage's prompt also shows the rationales.
    """
    kind = "passage" if any(hit.entry.kind == "passage" for hit in hits) else "rationale"
    shared = [hit for hit in hits if hit.entry.kind != kind]
    prompts = {
        at: answerer.prompt(problem, [hit, *shared], brief=True)
        for at, hit in enumerate(hits)
        if hit.entry.kind == kind
    }
    return {at: prompt for at, prompt in prompts.items() if hits[at] in prompt.hints}


def check_decoding(answerer: Answerer, decode: str) -> None:
    """Refuse what the model cannot do."""
    if answerer.hops > 1 and decode in MARGINAL_DECODINGS:
        raise InputError(
            f"--decode {decode} reads each passage alone, and --hops needs them together. "
            "Use concat or vote."
        )
    remote = answerer.model.inner if isinstance(answerer.model, RemoteModel) else None
    if isinstance(remote, Scorer) and decode in MARGINAL_DECODINGS:
        raise InputError(f"--decode {decode} needs the model in this process. Leave out --ray.")
    if decode == "token" and not isinstance(answerer.model, Scorer):
        raise InputError(
            "RAG-Token needs every token's probabilities, which only a local: model gives. "
            "Use --decode sequence."
        )


def marginalise(
    answerer: Answerer, problem: Problem, hits: Sequence[Hit], decode: str, beams: int
) -> Mixture | None:
    """The best reply under a marginal decoding, or None if no entry fits a prompt."""
    if not (by_place := prompts_by_entry(answerer, problem, hits)):
        return None
    latent, prompts, model = [hits[at] for at in by_place], [*by_place.values()], answerer.model
    prior = log_prior(np.array([hit.score for hit in latent]), answerer.temperature())
    # Two right solutions seldom share their wording, so what is summed is their final answer.
    sums_answers = decode != "token" and latent[0].entry.kind == "rationale"
    if isinstance(model, Scorer) and not sums_answers:
        found = on_torch_thread(lambda: _decode(answerer, model, prompts, prior, decode, beams))
    else:
        found = _vote(answerer, prompts, prior)
    reply, posterior, tokens, notes = found
    if dropped := sum(hit.entry.kind == latent[0].entry.kind for hit in hits) - len(latent):
        notes += (f"Dropped {dropped} entries that do not fit the model's window even alone.",)
    weights = zip(latent, np.exp(prior).tolist(), posterior, strict=True)
    weighted = tuple(replace(hit, prior=before, posterior=after) for hit, before, after in weights)
    return Mixture(reply, weighted, prompts[int(np.argmax(posterior))], tokens, notes)


_Found = tuple[Reply, list[float], tuple[Token, ...], tuple[str, ...]]


def _decode(
    answerer: Answerer,
    scorer: Scorer,
    prompts: Sequence[Prompt],
    prior: np.ndarray,
    decode: str,
    beams: int,
) -> _Found:
    from armrag.models.decoding.sequence import decode_sequence
    from armrag.models.decoding.token import decode_token
    from armrag.models.decoding.tree import Tree

    model, chats = answerer.model, [prompt.messages for prompt in prompts]
    sizes = list(map(model.count_tokens, chats))
    tree, most = Tree(scorer.read(chats)), min(model.max_tokens, model.window - max(sizes))
    tokens: list[Token] = []
    if decode == "token":
        best = decode_token(tree, prior, beams, most)
        shares, shown = np.exp(best.posterior), ""
        for at, column in enumerate(shares.T, 1):
            text = scorer.text(best.ids[:at], chats).rstrip("\ufffd")
            tokens.append(Token(text[len(shown) :], tuple(column.tolist())))
            shown = text
        # An entry's share of the answer is its mean over the tokens that can be seen.
        seen = [token.posterior for token in tokens if token.text.strip()]
        posterior = np.mean(seen or shares.T, 0)
    else:
        best = decode_sequence(tree, prior, beams, most, fast=decode == "sequence-fast")
        posterior = np.exp(best.posterior)
    cut_off = best.ids[-1] not in tree.stop_ids
    reply = Reply(scorer.text(best.ids, chats).strip(), cut_off, sum(sizes), tree.size)
    return reply, posterior.tolist(), tuple(tokens), ()


def _vote(answerer: Answerer, prompts: Sequence[Prompt], prior: np.ndarray) -> _Found:
    """RAG-Sequence with each entry's one answer taken as certain under it."""
    replies = [reply for reply, _ in in_order(answerer.write, prompts, answerer.model.concurrency)]
    voters: defaultdict[Hashable, np.ndarray] = defaultdict(lambda: np.full(len(prior), -np.inf))
    for z, (reply, prompt) in enumerate(zip(replies, prompts, strict=True)):
        abstains = prompt.may_decline and citations.is_not_found(visible(reply.text))
        if not abstains and (ballot := answerer.ballot(reply, prompt)) is not None:
            voters[ballot][z] = 0.0
    winner = max(voters.values(), key=lambda own: log_marginal(prior, own), default=0 * prior)
    posterior = np.exp(log_posterior(prior, winner))
    reply = with_cost_of(replies[int(posterior.argmax())], replies)
    note = "This is a prior-weighted vote over the final answers, one under each rationale."
    if prompts[0].passages:
        note = (
            "This model cannot score text, so this is a prior-weighted vote over one answer for "
            "each passage, and not RAG-Sequence itself."
        )
    return reply, posterior.tolist(), (), (note,)
