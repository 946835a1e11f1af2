"""RAG's formulas in log space, for decoding and training alike. They take NumPy or torch arrays.

z is the retrieved entry, x the question and y the answer. The axis of z is always the first.
"""

from typing import Any

import numpy as np

Array = Any


def log_prior(scores: Array, temperature: float) -> Array:
    """Log p(z|x), from the retriever's scores (k)."""
    scaled = scores / temperature
    return scaled - _log_sum(scaled)


def log_marginal(prior: Array, likelihood: Array) -> Array:
    """Log Σ_z p(z|x) p(·|x,z), from log priors (k) and log-likelihoods (k, …)."""
    return _log_sum(_joint(prior, likelihood))


def log_posterior(prior: Array, likelihood: Array) -> Array:
    """Log p(z|x,·), in the shape of `likelihood`."""
    return _joint(prior, likelihood) - log_marginal(prior, likelihood)


def sequence_likelihood(prior: Array, tokens: Array) -> Array:
    """RAG-Sequence's log p(y|x), from each token's log p(y_i|x,z,y_<i): (k, length)."""
    return log_marginal(prior, tokens.sum(1))


def token_likelihood(prior: Array, tokens: Array) -> Array:
    """RAG-Token's log p(y|x), from the same."""
    return log_marginal(prior, tokens).sum(0)


LIKELIHOODS = {"sequence": sequence_likelihood, "token": token_likelihood}


def _joint(prior: Array, likelihood: Array) -> Array:
    return prior.reshape(-1, *[1] * (likelihood.ndim - 1)) + likelihood


def _log_sum(terms: Array) -> Array:
    return np.logaddexp.reduce(terms) if isinstance(terms, np.ndarray) else terms.logsumexp(0)
