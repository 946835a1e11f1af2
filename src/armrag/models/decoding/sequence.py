"""RAG-Sequence: one entry explains the whole answer.

Each entry has a beam search of its own, and the answer is the best of all their hypotheses. A
hypothesis lacks a term for each entry whose beam did not find it: thorough decoding computes those,
and fast decoding takes them as zero.

Pruning changes no result. A token can only lower a probability, so a prefix bounds whatever follows
it, and work stops on whatever is bounded below a score that has already been reached.
"""

import numpy as np

from armrag.models.base import Ids
from armrag.models.decoding.beams import Beam, Decoded
from armrag.models.decoding.marginals import log_marginal, log_posterior
from armrag.models.decoding.tree import Logs, Tree

_RESCORED_AT_ONCE = 2


def decode_sequence(
    tree: Tree, prior: Logs, width: int, max_tokens: int, *, fast: bool = False, prune: bool = True
) -> Decoded:
    """The likeliest answer, given the entries' log priors (k)."""
    terms = _search(tree, prior, width, max_tokens, prune)
    if not fast:
        terms = _rescore(tree, prior, list(terms), prune)
    best = max(terms, key=lambda ids: log_marginal(prior, terms[ids]))
    return Decoded(best, float(log_marginal(prior, terms[best])), log_posterior(prior, terms[best]))


def _search(tree: Tree, prior: Logs, width: int, max_tokens: int, prune: bool) -> dict[Ids, Logs]:
    """Each hypothesis's log-likelihood (k) under the entries whose beams found it."""
    beams = {z: Beam(width, max_tokens, tree.stop_ids) for z in range(len(prior))}
    terms: dict[Ids, Logs] = {}
    while beams:
        rows = tree.next([(z, ids) for z, beam in beams.items() for ids in beam.live])
        parts = rows.split([len(beam.live) for beam in beams.values()])
        for (z, beam), part in zip(beams.items(), parts, strict=True):
            beam.advance(part)
            for ids, score in beam.ended.items():
                terms.setdefault(ids, np.full(len(prior), -np.inf))[z] = score
        reached = max(
            (log_marginal(prior, own) for own in terms.values() if prune), default=-np.inf
        )
        # A beam stops whole or not at all: dropping one hypothesis would let another in.
        beams = {
            z: beam
            for z, beam in beams.items()
            if any(_at_most(tree, prior, ids) >= reached for ids in beam.live)
        }
    return terms


def _rescore(tree: Tree, prior: Logs, hypotheses: list[Ids], prune: bool) -> dict[Ids, Logs]:
    """Every term of each hypothesis that might win."""
    exact: dict[Ids, Logs] = {}
    while hypotheses:
        hypotheses.sort(key=lambda ids: -_at_most(tree, prior, ids))
        batch = hypotheses[: (_RESCORED_AT_ONCE if exact else 1) if prune else None]
        for ids, tokens in zip(batch, tree.score(batch, len(prior)), strict=True):
            exact[ids] = tokens.sum(1)
        reached = max(log_marginal(prior, own) for own in exact.values())
        hypotheses = [i for i in hypotheses[len(batch) :] if _at_most(tree, prior, i) >= reached]
    return exact


def _at_most(tree: Tree, prior: Logs, ids: Ids) -> float:
    return float(log_marginal(prior, tree.bound(ids, len(prior))))
