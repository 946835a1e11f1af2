"""RAG-Token: each token may lean on another entry."""

import torch

from armrag.models.decoding.beams import Beam, Decoded
from armrag.models.decoding.marginals import log_marginal, log_posterior, token_likelihood
from armrag.models.decoding.tree import Logs, Tree


def decode_token(tree: Tree, prior: Logs, width: int, max_tokens: int) -> Decoded:
    """One beam search over the mixed distribution, given the entries' log priors (k)."""
    k, beam = len(prior), Beam(width, max_tokens, tree.stop_ids)
    while beam.live and max(beam.live.values()) > max(beam.ended.values(), default=-torch.inf):
        rows = tree.next([(z, ids) for z in range(k) for ids in beam.live])
        beam.advance(log_marginal(torch.from_numpy(prior).float(), rows.unflatten(0, (k, -1))))
    best = max(beam.ended, key=beam.ended.__getitem__)
    (tokens,) = tree.score([best], k)
    return Decoded(best, float(token_likelihood(prior, tokens)), log_posterior(prior, tokens))
