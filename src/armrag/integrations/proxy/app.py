"""Put the server together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

import armrag
from armrag.api import Solver
from armrag.core.errors import ArmragError, InputError
from armrag.core.prices import Prices
from armrag.core.records import Reply
from armrag.core.records import Request as ModelRequest
from armrag.integrations.proxy.access import Access
from armrag.integrations.proxy.calling import Server
from armrag.integrations.proxy.collections import Collections
from armrag.integrations.proxy.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from armrag.integrations.proxy.faults import RefusalError, error_response
from armrag.integrations.proxy.feedback import feedback_route
from armrag.integrations.proxy.guard import Guard
from armrag.integrations.proxy.health import Health
from armrag.integrations.proxy.hosted import Hosted
from armrag.integrations.proxy.local import Local
from armrag.integrations.proxy.metrics import Metrics
from armrag.integrations.proxy.model_routes import model_routes
from armrag.integrations.proxy.page_routes import Site, add_page
from armrag.integrations.proxy.providers import messages_address
from armrag.integrations.proxy.proxy import Proxy
from armrag.integrations.proxy.room import Room
from armrag.integrations.proxy.staged import warm_up
from armrag.integrations.proxy.tokens import Grant, Tokens
from armrag.integrations.proxy.traffic import Traffic
from armrag.learning.review import DEFAULT_KEEP_DAYS
from armrag.memory.collection import Memory
from armrag.models import Model, open_model
from armrag.models.address import Address
from armrag.models.base import NoModel
from armrag.models.windows import ANTHROPIC_WINDOW, Windows
from armrag.tasks import Task

_log = logging.getLogger(__name__)

_EXPIRE_EVERY_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The operator's choices. `model` is a model in this process, or a hosted one's name."""

    model: Model | str | None = None
    provider: str = "openai"
    """Whose API a hosted `model` has."""
    base_url: str | None = None
    fallback: Model | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)
    """`open_model`'s arguments."""
    choices: Mapping[str, Any] = field(default_factory=dict)
    """`Solver`'s arguments."""
    verifier: Task | None = None
    holdout: float = 0.0
    seed: int | None = None
    prices: Prices = field(default_factory=Prices)
    keep_days: float = DEFAULT_KEEP_DAYS
    tokens: Mapping[str, Grant] = field(default_factory=dict, repr=False)
    token_file: Path | None = None
    share: bool = False
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()
    most_bytes: int = 32 << 20
    most_requests: int = 512


class _ClientsModel(Model):
    """Whichever one a request names. It can be reached only by relaying that request."""

    name = "upstream"

    def generate(self, request: ModelRequest) -> Reply:
        return NoModel().generate(request)


def build_app(memory: Memory, settings: Settings) -> FastAPI:
    """An ASGI application. It closes the memory when it shuts down."""
    tokens = Tokens(settings.tokens, settings.token_file)
    access = Access(tokens, memory.collection, settings.hosts, settings.origins)
    model, metrics = settings.model, Metrics()
    shown = model.name if isinstance(model, Model) else model
    if isinstance(model, Model):
        own, name = model, None
        servers = dict.fromkeys(
            (CHAT, RESPONSES, MESSAGES), Server(Local(model, memory), Room(model))
        )
    else:
        (servers, has_key), name = _hosted_servers(settings), model
        own = _hosted(model, settings) if model and has_key else _ClientsModel()
    if isinstance(own, NoModel) and settings.holdout:
        raise InputError("--holdout asks the model with no hints. Name one, or leave that out.")
    strong = settings.fallback
    fallback = Server(Local(strong, memory), Room(strong)) if strong else None
    solver = Solver(own, memory, fallback=strong, verifier=settings.verifier, **settings.choices)
    collections = Collections(solver.setup, settings.keep_days, share=settings.share)
    traffic = Traffic(collections, metrics, settings.holdout, settings.seed)

    @contextmanager
    def using(asked_for: str | None) -> Iterator[Model]:
        if not isinstance(own, _ClientsModel):
            yield own
        elif chosen := name or asked_for:
            with closing(_hosted(chosen, settings)) as opened:
                yield opened
        else:
            raise InputError("Name a model, since the server was started without --model.")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(warm_up, solver.setup)
        expiring = asyncio.create_task(_keep_expiring(memory))
        yield
        expiring.cancel()
        for server in servers.values():
            await server.upstream.close()
        await traffic.close()
        collections.close()
        own.close()
        if fallback and strong:
            await fallback.upstream.close()
            strong.close()

    app = FastAPI(
        title="armrag",
        version=armrag.__version__,
        docs_url=None,  # it would load scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers={HTTPException: _refused, RequestValidationError: _invalid},
    )
    proxy = Proxy(servers, fallback, traffic, name)
    app.include_router(model_routes(proxy))
    app.include_router(feedback_route(collections, metrics))
    site = Site(collections, metrics, shown, using, settings.holdout, settings.prices)
    add_page(app, site)
    _add_fixed_routes(app, metrics, collections.health)
    # By keyword, since Starlette before 0.41.3 cannot pass these by position.
    app.add_middleware(
        Guard,
        access=access,
        metrics=metrics,
        most_bytes=settings.most_bytes,
        most_requests=settings.most_requests,
    )
    if access.origins:
        anything = dict.fromkeys(("allow_methods", "allow_headers", "expose_headers"), ("*",))
        app.add_middleware(CORSMiddleware, allow_origins=access.origins, **anything)  # type: ignore[arg-type]
    return app


def _hosted_servers(settings: Settings) -> tuple[dict[Dialect, Server], bool]:
    """For each API that has one, and whether an `openai:` model can be called with no client."""
    servers, window, has_key = {}, settings.limits.get("window"), False
    provider = settings.provider if settings.model else ""
    if address := messages_address(settings.base_url, provider):
        windows = (window or ANTHROPIC_WINDOW) if address.is_anthropic else Windows(address, window)
        servers[MESSAGES] = Server(Hosted(address), Room(windows))
    if provider != "anthropic":
        address = Address(settings.base_url)
        servers[CHAT] = servers[RESPONSES] = Server(Hosted(address), Room(Windows(address, window)))
        has_key = bool(address.login) or not address.is_openai
    return servers, has_key


def _hosted(name: str, settings: Settings) -> Model:
    place: dict[str, Any] = {"base_url": settings.base_url}
    if settings.provider == "anthropic" and (
        to := messages_address(settings.base_url, "anthropic")
    ):
        place = {"base_url": str(to.url), "api_key": to.key}
    return open_model(f"{settings.provider}:{name}", **place, **settings.limits)


def _add_fixed_routes(app: FastAPI, metrics: Metrics, state: Health) -> None:
    @app.get("/health")
    async def health() -> dict[str, str]:
        try:
            await asyncio.to_thread(state.check)
        except ArmragError as error:  # anyone may ask, so the memory's address is left out
            _log.warning("%s", error)
            message = "The memory cannot be written. Its disk may be full, or its server down."
            raise RefusalError(503, f"{message} The log has the cause.") from None
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus(request: Request) -> Response:
        if request.state.caller.grant.collection:
            raise RefusalError(403, "Metrics cover every collection, and this token is for one.")
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _keep_expiring(memory: Memory) -> None:
    while True:
        try:
            await asyncio.to_thread(memory.replies.expire)
        except ArmragError as error:
            _log.warning("Expired replies are not deleted yet. %s", error)
        await asyncio.sleep(_EXPIRE_EVERY_SECONDS)


async def _refused(request: Request, error: Any) -> Response:
    message = f"{error.detail}: {request.method} {request.url.path[:200]}."
    advice = " An OpenAI client's base URL ends in /v1, and an Anthropic client's does not. "
    advice += "/openapi.json lists the routes."
    message += advice * (error.status_code in {404, 405})
    return error_response(RefusalError(error.status_code, message, error.headers), request.scope)


async def _invalid(request: Request, error: Any) -> Response:
    faults = (
        f"{'.'.join(map(str, e['loc'][1:2] or e['loc']))[:100]}: {e['msg']}."
        for e in error.errors()[:3]
    )
    return error_response(
        InputError(" ".join([*faults, "The fields are in /openapi.json."])), request.scope
    )
