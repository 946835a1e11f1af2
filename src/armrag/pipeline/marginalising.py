"""Answer once under each retrieved entry, and sum the entry out."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armrag.core.answers import Hit, Token
from armrag.core.entries import Solution
from armrag.core.errors import InputError
from armrag.core.parallel import in_order, on_torch_thread
from armrag.core.records import Reply
from armrag.models.base import Model, Scorer
from armrag.models.decoding.marginals import log_marginal, log_posterior, log_prior
from armrag.models.remote import RemoteModel
from armrag.pipeline import citations
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.trace import Attempt
from armrag.tasks.spans import visible

MARGINAL_DECODINGS = ("sequence", "sequence-fast", "token")


def check_decoding(model: Model, decode: str, hops: int) -> None:
    """Refuse what the model cannot do."""
    if hops > 1 and decode in MARGINAL_DECODINGS:
        raise InputError(
            f"--decode {decode} reads each passage alone, and --hops needs them together. "
            "Use concat or vote."
        )
    remote = model.inner if isinstance(model, RemoteModel) else None
    if isinstance(remote, Scorer) and decode in MARGINAL_DECODINGS:
        raise InputError(f"--decode {decode} needs the model in this process. Leave out --ray.")
    if decode == "token" and not isinstance(model, Scorer):
        raise InputError(
            "RAG-Token needs every token's probabilities, which only a local: model gives. "
            "Use --decode sequence."
        )


def marginalise(
    hits: Sequence[Hit],
    by_place: Mapping[int, Prompt],
    temperature: float,
    decode: str,
    beams: int,
    write: Callable[[Prompt], Attempt],
) -> Attempt:
    """The best reply under a marginal decoding, given the prompts of those hits that fit one."""
    latent, prompts = [hits[at] for at in by_place], [*by_place.values()]
    model, prior = prompts[0].model, log_prior(np.array([hit.score for hit in latent]), temperature)
    # Two right solutions seldom share their wording, so what is summed is their final answer.
    sums_answers = decode != "token" and isinstance(latent[0].entry, Solution)
    if isinstance(model, Scorer) and not sums_answers:
        found = on_torch_thread(lambda: _decode(model, prompts, prior, decode, beams))
    else:
        found = _vote([*in_order(write, prompts, model.concurrency)], prior)
    reply, posterior, tokens, notes = found
    if dropped := sum(hit.entry.kind == latent[0].entry.kind for hit in hits) - len(latent):
        notes += (f"Dropped {dropped} entries that do not fit the model's window even alone.",)
    weights = zip(latent, np.exp(prior).tolist(), posterior, strict=True)
    weighted = tuple(replace(hit, prior=before, posterior=after) for hit, before, after in weights)
    return Attempt(reply, prompts[int(np.argmax(posterior))], 0.0, weighted, tokens, notes)


_Found = tuple[Reply, list[float], tuple[Token, ...], tuple[str, ...]]


def _decode(
    scorer: Scorer, prompts: Sequence[Prompt], prior: np.ndarray, decode: str, beams: int
) -> _Found:
    from armrag.models.decoding.sequence import decode_sequence
    from armrag.models.decoding.token import decode_token
    from armrag.models.decoding.tree import Tree

    model, chats = prompts[0].model, [prompt.messages for prompt in prompts]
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


def _vote(attempts: Sequence[Attempt], prior: np.ndarray) -> _Found:
    """RAG-Sequence with each entry's one answer taken as certain under it."""
    voters: defaultdict[Hashable, np.ndarray] = defaultdict(lambda: np.full(len(prior), -np.inf))
    for z, each in enumerate(attempts):
        abstains = each.prompt.may_decline and citations.is_not_found(visible(each.reply.text))
        if not abstains and (ballot := each.ballot) is not None:
            voters[ballot][z] = 0.0
    winner = max(voters.values(), key=lambda own: log_marginal(prior, own), default=0 * prior)
    posterior = np.exp(log_posterior(prior, winner))
    reply = attempts[int(posterior.argmax())].costing(attempts).reply
    note = "This is a prior-weighted vote over the final answers, one under each rationale."
    if attempts[0].prompt.passages:
        note = (
            "This model cannot score text, so this is a prior-weighted vote over one answer for "
            "each passage, and not RAG-Sequence itself."
        )
    return reply, posterior.tolist(), (), (note,)
