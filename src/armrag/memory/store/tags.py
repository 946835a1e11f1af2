"""What filters go by. A tag is the hash of a collection, a key and a value, and is indexed."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache

from armrag.memory.store.rows import to_json

TAGGED = "metadata, source, origin, model"
"""The columns that `tags_of` reads."""


def tags_of(collection: str, metadata: str, source: str, origin: str, model: str) -> set[int]:
    """An entry's tags. Values compare as text, and a list or a mapping matches by any item."""
    pairs = [("source", source), ("origin", origin), ("model", model), *_pairs(metadata)]
    return {_tag(collection, key, value) for key, value in pairs}


def wanted_tags(collection: str, where: Mapping[str, object]) -> list[list[int]]:
    """For each key of a filter, the tags of which an entry must have one."""
    return [
        [
            _tag(collection, key, _text(choice))
            for choice in (value if isinstance(value, list | tuple | set) else [value])
        ]
        for key, value in where.items()
    ]


def _pairs(metadata: str) -> Iterator[tuple[str, str]]:
    for key, value in json.loads(metadata).items():
        items = [*value.values()] if isinstance(value, dict) else value
        for item in items if isinstance(items, list) else [items]:
            if isinstance(item, str | int | float):
                yield key, _text(item)


def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value)


@lru_cache(256)
def _tag(collection: str, key: str, value: str) -> int:
    text = f"{collection}\n{len(key)} {key}{value}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)
