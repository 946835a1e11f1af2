"""The web page's files, and the routes under /api that it calls. A module serves each screen."""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from starlette.staticfiles import StaticFiles

from armrag.integrations.proxy.page_routes import (
    asking,
    documents,
    entries,
    progress,
    replies,
    session,
    starting,
)
from armrag.integrations.proxy.page_routes.site import Site

__all__ = ["Site", "add_page"]

_FILES = Path(__file__).parents[1] / "page"
_ALWAYS_CHECKED = {"Cache-Control": "no-cache"}
"""Or else a browser could run some files of an earlier release with some of this one."""


class _Files(StaticFiles):
    def file_response(self, *args: Any, **named: Any) -> Response:
        response = super().file_response(*args, **named)
        response.headers.update(_ALWAYS_CHECKED)
        return response


def add_page(app: FastAPI, site: Site) -> None:
    """Serve the page at the root."""
    app.state.site = site
    for screen in (session, starting, asking, replies, entries, documents, progress):
        app.include_router(screen.router, prefix="/api")

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_FILES / "index.html", headers=_ALWAYS_CHECKED)

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app.mount("/page", _Files(directory=_FILES))
