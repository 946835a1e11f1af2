"""Give an empty memory something to start from: a file of solved questions, or drafts."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

from fastapi import APIRouter, Request

from armrag.core.errors import InputError
from armrag.integrations.proxy.callers import Reviewer, Teacher
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.page_routes.site import FILE_BODY, Served, Word
from armrag.learning.drafting.run import draft
from armrag.learning.exchange import import_entries, import_log
from armrag.pipeline.setup import Setup
from armrag.readers.exports import is_exported, read_exported
from armrag.readers.logs import is_log
from armrag.readers.problems import ProblemFile
from armrag.readers.uploads import upload_name

router = APIRouter()

_DRAFTS_AT_ONCE = 20


@dataclass(frozen=True)
class _Upload(ProblemFile):
    @property
    def source(self) -> str:
        return f"upload:{Path(self.path).name}"


@router.post("/import", openapi_extra=FILE_BODY)
def import_(site: Served, caller: Teacher, request: Request, name: Word) -> Json:
    """The body is a file of solved questions, an export or a log."""
    with site.adding, tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, upload_name(name)).resolve()).write_bytes(request.state.body)
        try:
            return _imported(site.collections.setup(caller), _Upload(path))
        except InputError as error:
            raise InputError(str(error).replace(str(path), path.name)) from None


@router.post("/drafts")
def drafts(site: Served, caller: Reviewer) -> Json:
    """Queue questions about the collection's database, with their queries. No model is called."""
    report = draft(SimpleNamespace(setup=site.collections.setup(caller)), count=_DRAFTS_AT_ONCE)
    return {"queued": len(report.drafts), "waiting": report.skipped.get("waiting", 0)}


def _imported(setup: Setup, file: ProblemFile) -> Json:
    """An export's settings are left out, since they could name any database on this machine."""
    memory, verifier = setup.memory, setup.tasks.given
    if is_log(file):
        return asdict(import_log(memory, file, verifier=verifier))
    if (rows := file.rows(("question", "answer"))) and is_exported(rows[0][1]):
        exported = (read_exported(row, f"{file.path}, line {line}") for line, row in rows)
        return {"stored": memory.remember(each.entry for each in exported)}
    return {"stored": import_entries(memory, file, verifier=verifier)}
