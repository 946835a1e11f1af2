"""List, add, replace and remove the files that passages come from."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict

from fastapi import APIRouter, Request

from armrag.core.records import digest
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.callers import Teacher
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.page_routes.site import FILE_BODY, PAGE, Seen, Served, Site, Word
from armrag.memory.collection import Memory
from armrag.readers.uploads import upload_name

router = APIRouter()


@router.get("/documents")
def documents(
    site: Served, caller: Teacher, q: Word = "", after: Word = "", after_owner: Word = ""
) -> Json:
    """Those whose names hold the words of `q`, and that come after one."""
    found, total = site.memory(caller).lists.documents(q, (after_owner, after), PAGE + 1)
    items = [each._asdict() | {"version": _version(each.content_hash)} for each in found[:PAGE]]
    return {"items": items, "total": total, "more": len(found) > PAGE}


@router.post("/documents", openapi_extra=FILE_BODY)
def add(
    site: Served,
    caller: Teacher,
    request: Request,
    name: Word,
    owner: Word = "",
    version: Seen = None,
) -> Json:
    """The body is the file. It replaces one of its name, unless `version` is empty."""
    with _changing(site, caller, owner, source := f"upload:{upload_name(name)}", version) as memory:
        report = memory.ingestion(None, None).add_upload(name, request.state.body)
        return asdict(report) | {"version": _version(memory.documents.hash_of(source))}


@router.get("/documents/version")
def current(site: Served, caller: Teacher, name: Word) -> Json:
    """That of the file which an upload of some name would replace. With none, it is empty."""
    held = site.memory(caller).documents.hash_of(f"upload:{upload_name(name)}")
    return {"version": _version(held)}


@router.delete("/documents")
def remove(
    site: Served, caller: Teacher, source: Word, owner: Word = "", version: Seen = None
) -> Json:
    """Erase its passages, and what drew on them."""
    with _changing(site, caller, owner, source, version) as memory:
        return {"forgotten": memory.forget_file(source)}


@contextmanager
def _changing(
    site: Site, caller: Caller, owner: str, source: str, seen: str | None
) -> Iterator[Memory]:
    """A reviewer may change any owner's file."""
    memory = site.memory(caller).of(caller.owner or owner)
    with site.adding:
        claim = memory.documents.claimed(source, lambda held: _version(held) == seen)
        with nullcontext() if seen is None else claim:
            yield memory


def _version(content_hash: str | None) -> str:
    return "" if content_hash is None else digest(content_hash)
