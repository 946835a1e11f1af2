"""Send a request to a model's server, with a prompt's hints in it."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from armrag.core.errors import RequestRefusedError
from armrag.integrations.proxy.dialects import Dialect, Json
from armrag.integrations.proxy.hinted import Hinted
from armrag.integrations.proxy.relay import read_whole
from armrag.integrations.proxy.room import Room
from armrag.integrations.proxy.upstream import Upstream, UpstreamReply, UpstreamRequest
from armrag.models.refusals import is_too_long

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Called:
    """A reply, and the request with those hints that fitted."""

    response: UpstreamReply
    hinted: Hinted | None
    changed: Json
    """The fields that the prompt changed."""


@dataclass(frozen=True)
class Server:
    """A model, and how much it can read."""

    upstream: Upstream
    room: Room

    async def window(self, sent: UpstreamRequest) -> int | None:
        """That of the model which a request is for, if it is known."""
        return await self.room.window(sent.body or {}, sent.keys)

    @asynccontextmanager
    async def call(
        self, sent: UpstreamRequest, dialect: Dialect, hinted: Hinted | None
    ) -> AsyncIterator[Called]:
        """While the prompt is too long, it is sent again with fewer hints."""
        window = await self.window(sent) if hinted and hinted.replayed else None
        for each in hinted.shrinking(window) if hinted else [None]:
            has_hints, fields = bool(each and each.can_shrink), each.fields(dialect) if each else {}
            request = sent.changed(**fields) if fields else sent
            async with AsyncExitStack() as stack:
                try:
                    await self.room.check(request.body or {}, request.keys, dialect)
                    response = await stack.enter_async_context(self.upstream.send(request))
                except RequestRefusedError:
                    if has_hints:
                        continue
                    raise
                if has_hints and response.status >= 400:
                    data = await read_whole(response)
                    if is_too_long(response.status, data.decode("latin-1")):
                        _log.warning("A prompt was too long with its hints. Set --window.")
                        continue
                    response = response.holding(data)
                yield Called(response, each, fields)
                return
