"""Encode passages on a Ray cluster."""

from functools import cache

from armrag.core.errors import InputError
from armrag.core.records import Fingerprint, Vectors
from armrag.models import encoders
from armrag.models.address import settled_encoder_url
from armrag.models.cluster import Cluster


class RemotePassages:
    """Each worker opens the encoder by name, and proves that it is the collection's."""

    def __init__(self, address: str, encoder: Fingerprint, base_url: str | None) -> None:
        if encoder.name.startswith("python:"):
            raise InputError(
                "Ray's workers open the encoder by name. Give a name, or leave out ray."
            )
        cluster = Cluster(address, whole_nodes=False)
        self.concurrency = 2 * cluster.slots
        self._send, self._encoder = cluster.sender(_encode), encoder
        self._base_url = settled_encoder_url(base_url)

    def __call__(self, texts: list[str]) -> Vectors:
        """A row for each."""
        return self._send(self._encoder, self._base_url, texts).result()


def _encode(wanted: Fingerprint, base_url: str | None, texts: list[str]) -> Vectors:
    encoder, own = _opened(wanted.name, base_url)
    if not own.shares_passages(wanted):
        raise InputError(f"{wanted.name} gives other vectors there. Give each node the same files.")
    return encoders.encode(encoder, texts, "passage")


@cache
def _opened(name: str, base_url: str | None) -> tuple[encoders.Encoder, Fingerprint]:
    encoder = encoders.open_encoder(name, base_url)
    return encoder, encoders.fingerprint(encoder)
