"""Turn messages into token ids, and ids back into text."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from armrag.core.errors import InputError
from armrag.core.forms import Form
from armrag.core.records import Message
from armrag.models import weights
from armrag.models.base import Ids
from armrag.models.local.calling import Calling, Turns, calling_of
from armrag.models.plain_forms import with_results_told, with_schema, with_tools

_SEAM = "\ud800"
"""A lone surrogate, which no valid text holds. The text on each side is tokenised apart."""

_NO_FORM = Form()
_PLAIN_STOP = "\nQuestion:"
_PLAIN_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ {'user': 'Question: ', 'assistant': 'Answer: '}.get(m.role, '') }}{{ m.content }}\n\n"
    "{% endfor %}Answer:"
)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


class _GenerationTag(Extension):
    """transformers' tag round the assistant's words. It marks them for training, and adds none."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    """As in transformers. Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _read_template(file: Path) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.globals.update(raise_exception=_refuse, strftime_now=date.today().strftime)
    environment.filters["tojson"] = _to_json
    try:
        source = file.read_text(encoding="utf-8") if file.exists() else _PLAIN_TEMPLATE
        return environment.from_string(source)
    except (TemplateError, SyntaxError, ValueError, RecursionError) as error:
        raise _unreadable(error) from error


def _unreadable(error: Exception) -> InputError:
    return InputError(
        f"The model's chat template cannot be read ({str(error)[:200].rstrip('.')}). Choose "
        "another --model, or serve this one and name it as openai:NAME."
    )


class ChatFormat:
    """A model's tokenizer and chat template. A model with no template gets plain text."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        config = json.loads((folder / "tokenizer_config.json").read_text(encoding="utf-8"))
        self._names = {name: config.get(name) or "" for name in ("bos_token", "eos_token")}
        file = folder / "chat_template.jinja"
        self.unknown_id = None
        self.stop_text = None if file.exists() else _PLAIN_STOP
        self._template = _read_template(file)
        added = self._tokenizer.get_added_tokens_decoder()
        self.controls: dict[str, int] = {token.content: id for id, token in added.items()}
        special = [f"(?<={re.escape(t.content[0])})(?={re.escape(t.content[1:])})"
                   for t in added.values() if t.special]  # fmt: skip
        self._inside_special = re.compile("|".join(special) or "(?!)")

    @cached_property
    def calling(self) -> Calling:
        """How its model calls tools."""

        def render(turns: Turns, tools: Turns) -> str:
            try:
                return self._text(turns, tools)
            except InputError:
                return ""

        return calling_of(render, [*self.controls])

    def encode(self, messages: Sequence[Message], form: Form = _NO_FORM) -> list[int]:
        """The prompt's ids. A control token spelled out inside a message stays ordinary text."""
        messages = with_schema(messages, form.schema)
        if form.tools and self.calling.is_native:
            turns, tools = self.calling.turns(messages), [tool.to_json() for tool in form.tools]
        else:
            turns, tools = [{**m} for m in with_results_told(with_tools(messages, form))], []
        return self._plain_ids(self._text(self._inert(turns), self._inert(tools)))

    def calls(self, ids: Sequence[int], form: Form) -> str:
        """The calls that a reply makes, as text, or nothing."""
        return self.calling.read(self._tokenizer.decode([*ids], skip_special_tokens=False), form)

    def decode(self, ids: Sequence[int], prompts: Sequence[Sequence[Message]] = ()) -> str:
        """The text of a reply's ids, which need no help from the prompts."""
        return str(self._tokenizer.decode(list(ids)))

    def target(self, text: str) -> Ids:
        """The ids of a whole reply, with its end."""
        ending = self._tokenizer.token_to_id(self._names["eos_token"])
        if ending is None:
            raise InputError("This model's tokenizer has no end token. Choose another --model.")
        spaced = f" {text}" if self.stop_text else text
        return (*self._plain_ids(self._inside_special.sub(_SEAM, spaced)), ending)

    def line_ends(self) -> set[int]:
        """With no template, a short answer ends at one of these, as it has no end token."""
        return {self._plain_ids(end)[-1] for end in ("\n", "\n\n") if self.stop_text}

    def _plain_ids(self, text: str) -> list[int]:
        return [
            token
            for piece in text.split(_SEAM)
            for token in self._tokenizer.encode(piece, add_special_tokens=False).ids
        ]

    def _inert(self, value: Any) -> Any:
        """With a seam inside each control token that its texts spell out."""
        if isinstance(value, dict):
            return {self._inert(name): self._inert(item) for name, item in value.items()}
        if isinstance(value, list):
            return [*map(self._inert, value)]
        return self._inside_special.sub(_SEAM, value) if isinstance(value, str) else value

    def _text(self, turns: Turns, tools: Turns) -> str:
        given = self._names | ({"tools": tools} if tools else {})
        try:
            return self._template.render(messages=turns, add_generation_prompt=True, **given)
        except TemplateError as error:
            if len(turns) < 2 or turns[0]["role"] != "system":
                raise InputError(f"The model's chat template refuses this: {error}") from error
            # Some templates have no system role.
            merged = f"{turns[0]['content']}\n\n{turns[1]['content']}"
            return self._text([{"role": "user", "content": merged}, *turns[2:]], tools)
        except Exception as error:  # a template is a program, and may fail in any way
            raise _unreadable(error) from error


class PlainFormat:
    """A sequence-to-sequence model's tokenizer. Such a model reads one text, and knows no roles."""

    stop_text = None

    def __init__(self, folder: Path) -> None:
        loaded = weights.load("AutoTokenizer", folder)
        self._tokenizer, self.unknown_id = loaded.backend_tokenizer, loaded.unk_token_id
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a control token in the text stays text

    def encode(self, messages: Sequence[Message], form: Form = _NO_FORM) -> list[int]:
        """The prompt's ids."""
        if form.constrains:
            raise InputError(
                "A sequence-to-sequence model takes no tools and no schema. Choose a chat model."
            )
        return list(self.target(_joined(messages)))

    def decode(self, ids: Sequence[int], prompts: Sequence[Sequence[Message]] = ()) -> str:
        """The text of a reply's ids.

        T5 has one token for all that it cannot spell, such as the ø of Bjørn. Each is read as
        whatever stands between the same tokens in the prompts.
        """
        ids = list(ids)
        text = str(self._tokenizer.decode(ids))
        if self.unknown_id not in ids:
            return text
        source = "\n".join(map(_joined, prompts))
        read = self._tokenizer.encode(source)
        seen = read.ids
        places = [at for at, token in enumerate(seen) if token == self.unknown_id]
        for at in reversed(range(len(ids))):
            if ids[at] == self.unknown_id and places:
                fits = {
                    place: _shared_start(ids[at::-1], seen[place::-1])
                    + _shared_start(ids[at:], seen[place:])
                    for place in places
                }
                start, end = read.offsets[max(fits, key=fits.__getitem__)]
                cut = len(self._tokenizer.decode(ids[:at]))
                text = text[:cut] + source[start:end].strip() + text[cut:]
        return text

    def target(self, text: str) -> Ids:
        """The ids of a whole reply, with its end."""
        return tuple(self._tokenizer.encode(text).ids)

    def line_ends(self) -> set[int]:
        """None: it has an end token."""
        return set()


def _shared_start(one: list[int], other: list[int]) -> int:
    return len(list(takewhile(bool, map(eq, one, other))))


def _joined(messages: Sequence[Message]) -> str:
    turns = (("Answer: " if m["role"] == "assistant" else "") + m["content"] for m in messages)
    return "\n\n".join(turns)
