"""`local:` models."""

import threading
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from armrag.core.errors import (
    ArmragError,
    InputError,
    ModelError,
    RequestRefusedError,
    require_extra,
)
from armrag.core.forms import Form
from armrag.core.heap import keep_freed_memory
from armrag.core.parallel import on_torch_thread
from armrag.core.records import Message, Reply, Request
from armrag.models import checkpoints, hub, weights
from armrag.models.base import Continuations, Conventions, Ids, Model, reply_cap
from armrag.models.local.cache import prepare
from armrag.models.local.converted import Converted
from armrag.models.local.grammar import grammar
from armrag.models.local.jobs import Batcher, Engine, Finished, Reader, ReplyJob

if TYPE_CHECKING:
    from armrag.models.local.chat import ChatFormat, PlainFormat
    from armrag.models.local.guide import Guide, Guides

_NO_FORM = Form()
_SEQ2SEQ_WINDOW = 2048
"""T5's positions are relative and set no limit. Flan-T5 was trained on inputs this long."""


class LocalModel(Model):
    """A hub model or folder, run in this process. Calls from many threads are batched.

    Nothing is downloaded, converted or loaded until it is needed.
    """

    def __init__(
        self,
        name: str,
        *,
        max_tokens: int | None = None,
        window: int | None = None,
        concurrency: int | None = None,
    ) -> None:
        require_extra("local", "A local: model", "ctranslate2", "torch", "transformers", "jinja2")
        self._source = hub.lasting_name(name)
        self.name = f"local:{self._source}"
        self.max_tokens = reply_cap(max_tokens, window, 512)
        self.concurrency = concurrency or 32
        self._window = window
        self._lock = threading.Lock()
        self._batcher: Batcher | None = None
        self._engine: Engine | None = None
        self._float: Reader | None = None
        self._prepared: Converted | None = None
        self._loaded_format: ChatFormat | PlainFormat | None = None
        self._guides: Guides | None = None

    @cached_property
    def folder(self) -> Path:
        """Where the generator's own files are."""
        folder = self._root / checkpoints.GENERATOR if self._is_checkpoint else self._root
        if not folder.is_dir():
            raise InputError(f"{self._root} holds encoders only. Give it to --encoder instead.")
        return folder

    @cached_property
    def conventions(self) -> Conventions:
        """What its configuration, and a checkpoint's settings, say."""
        saved = weights.read_json(self._root / checkpoints.SETTINGS)
        return Conventions(
            is_chat=not self._config.get("is_encoder_decoder"),
            checkpoint=self._root if self._is_checkpoint else None,
            version=saved.get("version", ""),
            separators=saved.get("separators", ()),
            decode=saved.get("decode", "sequence" if self._is_checkpoint else "concat"),
            prior_temperature=saved.get("prior_temperature"),
            instructions=saved.get("instructions", ""),
        )

    @property
    def window(self) -> int:
        """The most tokens that a prompt and its reply may hold."""
        most: int = self._config.get("max_position_embeddings", _SEQ2SEQ_WINDOW)
        most = self._converted.window if self.conventions.is_chat else most
        return min(self._window or most, most)

    @property
    def converted_folder(self) -> Path | None:
        """Its converted copy in the cache, once that has been used."""
        return self._prepared.folder if self._prepared else None

    def prepare(self) -> None:
        """Download and convert the model, if that has not been done."""
        _ = self._format

    def count_tokens(self, messages: Sequence[Message]) -> int:
        """The prompt's exact length."""
        return len(self._format.encode(messages))

    def generate(self, request: Request) -> Reply:
        """Write one reply. With tools, `on_text` receives it whole."""
        form = request.form
        prompt = self.prompt_ids(request.messages, form)
        most = min(self.max_tokens, request.max_tokens or self.max_tokens)
        job = ReplyJob(
            prompt=[*prompt],  # an engine may add to it
            shared=self._shared(request.messages, prompt, request.particular, form),
            max_tokens=min(most, self.window - len(prompt)),
            temperature=request.temperature,
            seed=request.seed % 2**31,
            guide=self._guide(form) if form.constrains else None,
        )
        with self._lock:
            self._batcher = self._batcher or Batcher(self._started)
            self._batcher.submit(job)
        try:
            return self._collect(job, request, len(prompt))
        finally:
            job.cancelled = True

    def read(self, prompts: Sequence[Sequence[Message]]) -> Continuations:
        """Read some prompts, so that replies to them can be scored."""
        return self._reader().read(list(map(self.prompt_ids, prompts)), self._format.line_ends())

    def likelihoods(self, prompts: Sequence[Sequence[Message]], reply: Ids) -> list[float]:
        """A reply's log-likelihood after each of some prompts, which have the same instructions."""
        ids = list(map(self.prompt_ids, prompts))
        return self._reader().likelihoods(ids, min(map(self._shared, prompts, ids)), reply)

    def prompt_ids(self, messages: Sequence[Message], form: Form = _NO_FORM) -> list[int]:
        """A prompt's ids, if they fit the window."""
        prompt = self._format.encode(messages, form)
        if len(prompt) >= self.window:
            raise RequestRefusedError(
                f"The prompt has {len(prompt)} tokens, and the window of {self.name} holds "
                f"{self.window}. Shorten the question or the instructions."
            )
        return prompt

    def text(self, ids: Sequence[int], prompts: Sequence[Sequence[Message]]) -> str:
        """The text of the ids of a reply to those prompts."""
        return self._format.decode(ids, prompts)

    def target(self, text: str) -> Ids:
        """The ids of a whole reply, with its end."""
        return self._format.target(text)

    def close(self) -> None:
        """Unload the weights."""
        with self._lock:
            if self._batcher:
                self._batcher.close()
            self._batcher = self._engine = self._float = None

    @cached_property
    def _root(self) -> Path:
        return checkpoints.locate(self._source, ["*.safetensors"])

    @property
    def _is_checkpoint(self) -> bool:
        return checkpoints.is_checkpoint(self._root)

    @cached_property
    def _config(self) -> dict[str, Any]:
        return weights.read_json(self.folder / "config.json")

    @property
    def _converted(self) -> Converted:
        def load() -> Converted:
            self._prepared = self._prepared or prepare(self._source, self.folder)
            return self._prepared

        return self._prepared or on_torch_thread(load)

    @property
    def _format(self) -> "ChatFormat | PlainFormat":
        # Not a cached_property, whose lock would be held while the torch thread is awaited.
        def load() -> "ChatFormat | PlainFormat":
            from armrag.models.local.chat import ChatFormat, PlainFormat

            if self._loaded_format is None:
                is_chat = self.conventions.is_chat
                self._loaded_format = (
                    ChatFormat(self._converted.folder) if is_chat else PlainFormat(self.folder)
                )
            return self._loaded_format

        return self._loaded_format or on_torch_thread(load)

    def _shared(
        self,
        messages: Sequence[Message],
        prompt: list[int],
        particular: str = "",
        form: Form = _NO_FORM,
    ) -> int:
        """How many of a prompt's first tokens are instructions that other prompts have too."""
        system: list[Message] = [
            {"role": "system", "content": message["content"].removesuffix(particular)}
            for message in messages[:1]
            if message["role"] == "system"
        ]
        bare = self._format.encode([*system, {"role": "user", "content": ""}], form)
        return len(commonprefix([prompt[:-1], bare]))  # noqa: RUF071

    def _guide(self, form: Form) -> "Guide":
        require_extra("local", "A local: model with tools or a schema", "llguidance")

        def load() -> "Guides":
            from armrag.models.local.guide import Guides

            self._guides = self._guides or Guides(self._converted.folder, self._converted.stop_ids)
            return self._guides

        chat = cast("ChatFormat", self._format)
        guides = self._guides or on_torch_thread(load)
        return guides.start(grammar(form, chat.calling, chat.controls))

    def _started(self) -> Engine:
        if self._engine is None:
            keep_freed_memory()
            if self.conventions.is_chat:
                self._engine = self._converted.start()
            else:
                from armrag.models.local.seq2seq import Seq2SeqEngine

                self._engine = Seq2SeqEngine(self.folder)
        return self._engine

    def _reader(self) -> Reader:
        if not self.conventions.is_chat or self._converted.engine == "packed":
            return cast(Reader, self._started())
        from armrag.models.local.float_reader import FloatReader

        self._float = self._float or FloatReader(self.folder, frozenset(self._converted.stop_ids))
        return self._float

    def _collect(self, job: ReplyJob, request: Request, prompt_tokens: int) -> Reply:
        ids: list[int] = []
        stop, shown = self._format.stop_text, 0
        on_text = None if request.form.tools else request.on_text
        while not isinstance(item := job.out.get(), Finished):
            if isinstance(item, ArmragError):
                raise item
            if isinstance(item, Exception):
                raise ModelError(
                    f"{self.name} failed: {item}. If memory ran out, lower --concurrency."
                ) from item
            ids.append(item)
            # What an unknown token stands for depends on the tokens that are still to come.
            if not (stop or on_text) or self._format.unknown_id in ids:
                continue
            text = self.text(ids, [request.messages])
            if stop and stop in text:
                item = Finished(cut_off=False)
                break
            # Hold back half a character, and whatever may turn out to be the stop text.
            safe = len(text.rstrip("\ufffd")) - len(stop or "")
            if on_text and safe > shown:
                on_text(text[shown:safe])
                shown = safe
        text = self.text(ids, [request.messages])
        text = text.partition(stop)[0] if stop else text
        cut_off = item.cut_off or bool(job.guide and job.guide.has_failed)
        if request.form.tools and not cut_off:
            text = cast("ChatFormat", self._format).calls(ids, request.form) or text
        if request.on_text and text[shown:]:
            request.on_text(text[shown:])
        return Reply(text, cut_off, prompt_tokens, len(ids))
