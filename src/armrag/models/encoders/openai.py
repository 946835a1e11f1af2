"""An OpenAI-compatible embeddings endpoint."""

import base64
from collections.abc import Iterator

import httpx
import numpy as np

from armrag.core.records import Vectors
from armrag.models.encoders.base import normalised
from armrag.models.endpoint import Endpoint

# A token is at least a byte, so these stay under OpenAI's limits for an input and a request.
_TEXT_BYTES = 8000
_REQUEST_BYTES = 250_000
_REQUEST_TEXTS = 96


class OpenAIEncoder:
    """`openai:NAME`."""

    def __init__(self, name: str, base_url: str | None) -> None:
        self.name = f"openai:{name}"
        self._model = name
        self._endpoint = Endpoint(base_url)

    def encode(self, texts: list[str]) -> Vectors:
        """Unit vectors. A text is read up to its first 8,000 bytes."""
        return normalised(np.concatenate([self._fetch(batch) for batch in _batches(texts)]))

    def _fetch(self, texts: list[str]) -> Vectors:
        def read(response: httpx.Response) -> Vectors:
            items = self._endpoint.read_json(response)["data"]
            rows = [item["embedding"] for item in sorted(items, key=lambda i: i.get("index") or 0)]
            return np.array(
                [np.frombuffer(base64.b64decode(r), "<f4") if isinstance(r, str) else r
                 for r in rows],
                np.float32,
            )  # fmt: skip

        return self._endpoint.post("embeddings", {"model": self._model, "input": texts}, read)


def _batches(texts: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        data = text.encode(errors="replace")[:_TEXT_BYTES]
        if len(batch) == _REQUEST_TEXTS or size + len(data) > _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(data.decode(errors="ignore") or " ")  # an empty input is refused
        size += len(data)
    yield batch
