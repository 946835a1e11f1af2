"""An OpenAI-compatible embeddings endpoint."""

import base64
from collections.abc import Iterator

import numpy as np

from armrag.core.errors import ModelError, RequestRefusedError
from armrag.core.records import Vectors
from armrag.models.address import encoder_address
from armrag.models.encoders.base import normalised
from armrag.models.endpoint import Endpoint
from armrag.models.refusals import FilteredError
from armrag.models.windows import surely_exceeds

# A token is at least a byte, so these stay under OpenAI's limits for an input and a request.
_TEXT_BYTES = 8000
_REQUEST_BYTES = 250_000
_REQUEST_TEXTS = 96
_SHORTEST_SPLIT = 32
_SMALLEST_WINDOW = 128


class OpenAIEncoder:
    """`openai:NAME`. What the server refuses as a whole is sent again in halves."""

    def __init__(self, name: str, base_url: str | None) -> None:
        self.name = f"openai:{name}"
        self._model = name
        self._endpoint = Endpoint(encoder_address(base_url), "embeddings")
        self._most_texts = _REQUEST_TEXTS

    def encode(self, texts: list[str]) -> Vectors:
        """Unit vectors. A text that is too long gets the mean of its parts, so none is left out."""
        # An empty input is refused, and so is a lone surrogate.
        texts = [text.encode(errors="replace").decode() or " " for text in texts]
        return np.concatenate([self._encoded(batch)[0] for batch in self._batches(texts)])

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            # A text that needs splitting goes alone.
            length = len(text.encode()) if _fits(text) else _REQUEST_BYTES + 1
            if batch and (len(batch) >= self._most_texts or size + length > _REQUEST_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(text)
            size += length
        yield batch

    def _encoded(self, texts: list[str]) -> tuple[Vectors, bool]:
        """Also whether the server took them in one request."""
        try:
            if len(texts) <= self._most_texts and all(map(_fits, texts)):
                return self._fetch(texts), True
        except RequestRefusedError as error:
            is_final = isinstance(error, FilteredError) or sum(map(len, texts)) < _SHORTEST_SPLIT
            if is_final and len(texts) < 2:
                said = str(error).partition(" Set --window")[0]
                raise RequestRefusedError(f"{self.name} cannot encode a text. {said}") from None
        if len(texts) == 1:
            halves = _halves(texts[0])
            mean = np.average(self.encode(halves), axis=0, weights=[*map(len, halves)])
            return normalised(mean[None]), False
        middle = (len(texts) + 1) // 2
        first, first_fits = self._encoded(texts[:middle])
        second, second_fits = self._encoded(texts[middle:])
        if first_fits and second_fits:  # so their number was at fault, and no one text
            self._most_texts = min(self._most_texts, middle)
        return np.concatenate([first, second]), False

    def _fetch(self, texts: list[str]) -> Vectors:
        try:
            reply = self._endpoint.whole({"model": self._model, "input": texts})
        except ModelError as error:
            raise self._endpoint.blamed(error, {"model": self._model, "input": ["Hello"]}) from None
        with self._endpoint.reading():
            items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
            vectors = np.array([_numbers(item["embedding"]) for item in items], np.float32)
            read = int((reply.get("usage") or {}).get("prompt_tokens") or 0)
        is_cut = read >= _SMALLEST_WINDOW and surely_exceeds("\n".join(texts), read)
        if len(items) != len(texts) or is_cut:  # some servers drop the excess without an error
            raise RequestRefusedError("The server left out part of it.")
        return normalised(vectors)


def _numbers(embedding: str | list[float]) -> Vectors:
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), "<f4")
    return np.asarray(embedding, np.float32)


def _fits(text: str) -> bool:
    return len(text.encode()) <= _TEXT_BYTES


def _halves(text: str) -> list[str]:
    """Parted at a space, if one is near the middle."""
    middle = len(text) // 2
    at = text.find(" ", middle, middle + len(text) // 8)
    return [text[:middle], text[middle:]] if at < 0 else [text[:at], text[at:]]
