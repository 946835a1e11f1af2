"""A model's own pooling and chat template are followed, or refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from scripted import solved

from armrag import InputError, Memory, open_model

TEXTS = ["red apple", "what is the colour of the boat"]
POOLED = {
    "cls": lambda rows: rows[0],
    "mean": lambda rows: rows.mean(0),
    "max": lambda rows: rows.max(0),
    "lasttoken": lambda rows: rows[-1],
    "weightedmean": lambda rows: np.average(rows, 0, np.arange(len(rows)) + 1),
}


def encoder_with(settings):
    folder = tiny.saved("encoder", "bert")
    Path("encoder/1_Pooling").mkdir()
    Path("encoder/1_Pooling/config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        *(({"pooling_mode": mode}, mode) for mode in POOLED),
        ({"pooling_mode": ["max"]}, "max"),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, "mean"),
        ({"pooling_mode_weightedmean_tokens": True}, "weightedmean"),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, "lasttoken"),
    ],
)
def test_each_pooling_gives_its_own_vector(settings, mode):
    with Memory(encoder=encoder_with(settings)) as memory:
        memory.remember(map(solved, TEXTS))
        scores = {hit.entry.question: hit.score for hit in memory.search("green door")}

    def vector(text):
        ids = torch.tensor([tiny.tokenizer().encode(text)])
        pooled = POOLED[mode](tiny.network("bert")(ids)[0][0].detach().numpy())
        return pooled / np.linalg.norm(pooled)

    expected = {text: vector(text) @ vector("green door") for text in TEXTS}
    assert scores == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"pooling_mode": "attention"}, "attention pooling"),
        ({"pooling_mode": ["cls", "mean"]}, "cls and mean pooling"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, "cls and mean"),
    ],
)
def test_other_pooling_is_refused_by_name(cli, settings, named):
    Path("a.txt").write_text("red apple")
    ran = cli("add", "a.txt", "--encoder", encoder_with(settings))
    assert ran.status == 2
    assert named in ran.err


@pytest.fixture
def count_with(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMRAG_CACHE", str(tmp_path / "cache"))

    def count(template, messages):
        folder = tiny.saved("model", "llama", spread=0.02)
        Path("model/chat_template.jinja").write_text(template)
        model = open_model(f"local:{folder}")
        try:
            return model.count_tokens(messages)
        finally:
            model.close()

    return count


def test_a_template_may_mark_the_assistants_words(count_with):
    template = (
        "{% for m in messages %}{% if m.role == 'assistant' %}{% generation %}is {{ m.content }} "
        "{% endgeneration %}{% else %}{{ m.content }} {% endif %}{% endfor %}"
    )
    chat = [{"role": "user", "content": "the hat"}, {"role": "assistant", "content": "red"}]
    assert count_with(template, chat) == 4


@pytest.mark.parametrize("template", ["{% unheard %}", "{{ 1 | unheard }}", "{{ messages + 1 }}"])
def test_a_template_that_cannot_be_read_is_told(count_with, template):
    with pytest.raises(InputError, match="chat template cannot be read"):
        count_with(template, [{"role": "user", "content": "the hat"}])
