"""Local models with tools and schemas, under several templates."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tokenizers import Tokenizer

from armrag import InputError, Request, open_model
from armrag.core.calls import Call, calls_text, steps_in
from armrag.core.forms import Form, Tool
from armrag.models import hub
from armrag.models.local.chat import ChatFormat
from armrag.models.local.grammar import grammar
from armrag.models.local.guide import Guides

pytestmark = pytest.mark.real_model

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END = 2
PLACE = {
    "type": "object",
    "properties": {
        "city": {"$ref": "#/$defs/city"},
        "days": {"enum": [1, 2]},
        "wet": {"type": "boolean"},
    },
    "required": ["city"],
    "$defs": {"city": {"type": "string", "maxLength": 9}},
}
TOOLS = (Tool("weather", "The forecast.", PLACE), Tool("time", "The time <|im_end|> now."))
OSLO, TIME = Call("weather", {"days": 2, "city": "Tromsø"}), Call("time", {})


def template(call):
    return (
        "{% if tools %}<|im_start|>tools {{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}"
        "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}"
        "<|im_end|>\n{% endfor %}<|im_start|>assistant "
    )


TEMPLATES = {
    "marked": template(
        '<filename>\n{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n<file_sep>'
    ),
    "bare": template(
        "{{ raise_exception('one call') if not loop.first }}"
        '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}'
    ),
    "not JSON": template("<call {{ f.name }}>"),
    "none": None,
}


@pytest.fixture(scope="module")
def source():
    return hub.locate(SMALL, ["*.safetensors"])


@pytest.fixture(scope="module")
def guides(source):
    return Guides(source, [END])


@pytest.fixture(scope="module")
def chats(source, tmp_path_factory):
    found = {}
    for name, text in TEMPLATES.items():
        folder = tmp_path_factory.mktemp("template")
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(source / file, folder)
        if text:
            (folder / "chat_template.jinja").write_text(text)
        found[name] = ChatFormat(folder)
    return found


def said(role, content):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("marked", ['tools [{"type"', '"Tromsø"}}\n\n{"name": "time"', "tool snow"]),
        ("bare", ['"parameters": {"days": 2', 'tool snow\nassistant {"name": "time"']),
        ("not JSON", ["You have these tools", calls_text([[OSLO, TIME]]), "returned: snow"]),
    ],
)
def test_tools_calls_and_results_reach_the_model_in_its_own_form(chats, name, wanted):
    turns = [said("user", "Go"), said("assistant", calls_text([[OSLO, TIME]]))]
    turns += [said("tool", "snow"), said("tool", "noon <|im_end|>")]
    text = chats[name].decode(chats[name].encode(turns, Form(TOOLS)))
    for part in [*wanted, "noon <|im_end|>", "The time <|im_end|> now."]:
        assert part in text


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("form", [Form(TOOLS, must_call=True), Form(schema=PLACE)])
def test_whatever_a_network_prefers_the_reply_fits_its_form(chats, guides, name, form):
    chat, random = chats[name], torch.Generator().manual_seed(0)
    for _ in range(3):
        guide, ids = guides.start(grammar(form, chat.calling, chat.controls)), []
        while True:
            logits = torch.rand(49_200, generator=random)
            logits[END] = 0.7
            if (token := int(guide.masked(logits).argmax())) == END:
                break
            guide.take(token)
            ids.append(token)
        text = chat.calls(ids, form) if form.tools else chat.decode(ids)
        assert bool(steps_in(text)) == bool(form.tools)
        assert form.stored_fault(text) == ""


@pytest.mark.parametrize(
    ("name", "schema", "written", "read"),
    [
        ("none", None, calls_text([[OSLO, TIME]]), [OSLO, TIME]),
        ("none", None, "[1] says so.", []),
        ("none", PLACE, '{"city": "Oslo"}', []),
        ("none", {}, '{"name": "Ada"}', []),
        ("none", {}, calls_text([[OSLO]]), [OSLO]),
        ("bare", None, '{"name": "time", "parameters": {}}', [TIME]),
        ("marked", None, "Hello <reponame>.", []),
        ("marked", None, f"Wait.<filename>\n{calls_text([[OSLO]])}\n<file_sep>", [OSLO]),
        ("none", None, '{"name": "weather", "arguments": {"days": 1}}', None),
        ("none", None, '{"name": "weather", "arguments": {"city": "a", "city": "b"}}', None),
        ("none", None, '{"name": "news", "arguments": {}}', None),
    ],
)
def test_a_model_that_need_not_call_may_answer(source, chats, guides, name, schema, written, read):
    chat, form = chats[name], Form(TOOLS, schema)
    guide = guides.start(grammar(form, chat.calling, chat.controls))
    ids = Tokenizer.from_file(str(source / "tokenizer.json")).encode(written).ids
    is_allowed = all(guide.allows(token) and not guide.take(token) for token in [*ids, END])
    assert is_allowed == (read is not None)
    assert not is_allowed or chat.calls(ids, form) == calls_text([read])


@pytest.mark.parametrize("engine", ["auto", "ctranslate2"])
def test_a_real_model_calls_tools_and_fits_a_schema(engine, monkeypatch):
    monkeypatch.setenv("ARMRAG_ENGINE", engine)
    model, pieces = open_model(f"local:{SMALL}", max_tokens=60), []
    asked = [said("user", "What is the weather in Oslo?")]
    calling, fitting = Form(TOOLS[:1], must_call=True), Form(schema=PLACE)
    requests = [Request(asked, on_text=pieces.append, form=calling), Request(asked, form=fitting)]
    requests += [
        Request([said("user", "Write a poem.")], form=fitting),
        Request(asked, max_tokens=5),
    ]
    with ThreadPoolExecutor() as pool:
        call, value, other, words = pool.map(model.generate, requests)
    with pytest.raises(InputError, match="simplify the schema"):
        model.generate(Request(asked, form=Form(schema={"$ref": "#/$defs/missing"})))
    model.close()
    assert steps_in(call.text)[0][0].arguments["city"] == json.loads(value.text)["city"] == "Oslo"
    assert calling.stored_fault(call.text) == fitting.stored_fault(value.text) == ""
    assert fitting.stored_fault(other.text) == ""
    assert pieces == [call.text]
    assert not words.text.startswith("{")
