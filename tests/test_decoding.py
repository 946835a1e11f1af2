"""RAG's marginals and decoders on tiny models, against enumeration and against transformers."""

import itertools
import math
import random

import numpy as np
import pytest
import tiny
import torch
import transformers
from tiny import END

from armrag.models.decoding.marginals import LIKELIHOODS, log_prior
from armrag.models.decoding.sequence import decode_sequence
from armrag.models.decoding.token import decode_token
from armrag.models.decoding.tree import Tree
from armrag.models.local import packed
from armrag.models.local.float_reader import FloatReading
from armrag.models.local.precondition import precondition
from armrag.models.local.seq2seq import Seq2SeqEngine
from armrag.models.local.seq2seq_network import Seq2SeqReading
from armrag.studies.training.rag import token_scores

pytestmark = pytest.mark.slow

VOCABULARY, LONGEST = 5, 3
PROMPTS = [[3, 4, 2, 2, 1], [4, 1], [2, 3, 3, 1]]
SCORES, TEMPERATURE = np.array([0.61, 0.55, 0.5]), 0.1
PRIOR = np.exp(SCORES / TEMPERATURE) / np.exp(SCORES / TEMPERATURE).sum()
EVERY_ANSWER = [
    ids
    for length in range(1, LONGEST + 1)
    for ids in itertools.product(range(VOCABULARY), repeat=length)
    if END not in ids[:-1] and (ids[-1] == END or length == LONGEST)
]


@pytest.fixture(scope="module", params=["t5", "flan", "bart", "gpt2", "llama"])
def case(request, tmp_path_factory):
    """A model, a maker of trees over it, and every answer's probabilities by brute force."""
    model = tiny.network(request.param, VOCABULARY)
    if model.config.is_encoder_decoder:
        model.save_pretrained(folder := tmp_path_factory.mktemp("model"))
        network = Seq2SeqEngine(folder).network

    def tree():
        if model.config.is_encoder_decoder:
            return Tree(Seq2SeqReading(network, PROMPTS))
        return Tree(FloatReading(model, PROMPTS, frozenset({END})))

    truth = {"sequence": {}, "token": {}, "each": {}}
    for ids in EVERY_ANSWER:
        each = np.array([tiny.probabilities(model, prompt, ids) for prompt in PROMPTS])
        truth["each"][ids] = each
        truth["sequence"][ids] = sum(p * math.prod(row) for p, row in zip(PRIOR, each, strict=True))
        truth["token"][ids] = math.prod(PRIOR @ column for column in each.T)
    return model, tree, truth


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_marginals_and_losses_equal_enumeration(case, kind):
    model, tree, truth = case
    prior, likelihood = log_prior(SCORES, TEMPERATURE), LIKELIHOODS[kind]
    decoded = [likelihood(prior, tokens) for tokens in tree().score(EVERY_ANSWER, 3)]
    assert decoded == pytest.approx(np.log([*truth[kind].values()]), abs=1e-3)
    assert np.exp(decoded).sum() == pytest.approx(1, abs=1e-4)
    for ids in [(END,), (3, END), (4, 2, END)]:
        trained = likelihood(torch.tensor(prior), token_scores(model, PROMPTS, ids))
        assert trained.item() == pytest.approx(math.log(truth[kind][ids]), abs=1e-3)


def test_a_wide_beam_finds_the_true_best_with_its_posterior(case):
    _, tree, truth = case
    prior, width = np.log(PRIOR), len(EVERY_ANSWER)
    not_empty = [ids for ids in EVERY_ANSWER if ids != (END,)]
    best = max(not_empty, key=truth["sequence"].get)
    for fast in (False, True):
        assert decode_sequence(tree(), prior, width, LONGEST, fast=fast).ids == best
    joint = PRIOR * truth["each"][best].prod(1)
    posterior = np.exp(decode_sequence(tree(), prior, width, LONGEST).posterior)
    assert posterior == pytest.approx(joint / joint.sum(), abs=1e-3)

    found = decode_token(tree(), prior, width, LONGEST)
    assert found.ids == max(not_empty, key=truth["token"].get)
    joint = PRIOR[:, None] * truth["each"][found.ids]
    assert np.exp(found.posterior) == pytest.approx(joint / joint.sum(0), abs=1e-3)


class RandomReading:
    """Arbitrary distributions, on which the entries partly agree, and which seldom end at once."""

    stop_ids = frozenset({0})

    def __init__(self, seed):
        self.seed = seed

    def next(self, nodes):
        def draw(*key):
            source = random.Random(repr((self.seed, key)))
            return torch.tensor([source.gauss(0, 1.5) for _ in range(6)])

        rows = torch.stack([draw(ids) + draw(z, ids) for z, ids in nodes])
        rows[:, 0] += torch.tensor([2.0 * len(ids) - 5 for _, ids in nodes])
        return rows.log_softmax(1)


def test_no_answer_is_empty_even_where_that_is_likeliest():
    class Silent:
        stop_ids = frozenset({0})

        def next(self, nodes):
            return torch.tensor([[0.9, 0.02, 0.08]] * len(nodes)).log()

    for decode in (decode_sequence, decode_token):
        best = decode(Tree(Silent()), np.log([0.5, 0.5]), 8, 5)
        assert best.ids == (2, 0)
        assert math.exp(best.log_probability) == pytest.approx(0.072)


def test_pruning_saves_work_and_changes_no_result():
    work, disagreements = {True: 0, False: 0}, 0
    for seed in range(150):
        prior, answers = log_prior(np.random.default_rng(seed).normal(size=4), 1.0), set()
        for fast in (False, True):
            found = {}
            for prune in work:
                tree = Tree(RandomReading(seed))
                found[prune] = decode_sequence(tree, prior, 3, 7, fast=fast, prune=prune)
                work[prune] += tree.size
            assert found[True].ids == found[False].ids
            assert found[True].posterior == pytest.approx(found[False].posterior, abs=1e-5)
            answers.add(found[True].ids)
        disagreements += len(answers) > 1
    assert work[True] < work[False]
    assert disagreements  # so rescoring mattered


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_losses_equal_those_of_transformers(kind):
    generator, target = tiny.network("bart"), (tiny.START, 7, 9, 5, END)
    theirs = getattr(transformers, f"Rag{kind.title()}ForGeneration")(
        question_encoder=tiny.network("dpr"), generator=generator, n_docs=3
    ).eval()
    prompts = [[5, 6, 7, 1], [8, 1], [9, 10, 1]]
    padded = torch.tensor([prompt + [tiny.PAD] * (4 - len(prompt)) for prompt in prompts])
    scores = torch.tensor(SCORES / TEMPERATURE).float()
    wanted = theirs(
        context_input_ids=padded,
        context_attention_mask=padded != tiny.PAD,
        doc_scores=scores[None],
        labels=torch.tensor([[END, *target]]),  # their labels begin with the decoder's start
    ).loss
    ours = -LIKELIHOODS[kind](log_prior(scores, 1.0), token_scores(generator, prompts, target))
    assert ours.item() == pytest.approx(wanted.item(), abs=1e-3)


def test_the_packed_network_scores_as_the_float_model_does(tmp_path):
    if not packed.kernels():
        pytest.skip("the packed engine needs x86")
    model, answers = tiny.network("llama", spread=0.15), [(5, 9, 7, END), (5, 9, 8), (6,)]
    wanted = [np.log([tiny.probabilities(model, p, ids) for p in PROMPTS]) for ids in answers]
    precondition(model, list(range(20)))
    packed.save(model, tmp_path)
    tree = Tree(packed.PackedEngine(tmp_path, frozenset({END})).read(PROMPTS, set()))
    tree.next([(1, (5,))])
    for got, expected in zip(tree.score(answers, 3), wanted, strict=True):
        assert got == pytest.approx(expected, abs=0.15)
