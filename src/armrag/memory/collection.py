"""Add, search and forget entries."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from armrag.core.answers import Hit
from armrag.core.entries import EDITS, Entry
from armrag.core.errors import InputError, some_of
from armrag.core.records import Kind, Progress, owner_name, storable
from armrag.memory.encoder import CollectionEncoder
from armrag.memory.finding import DEFAULT_K, Finder
from armrag.memory.focusing import Focusing
from armrag.memory.ingestion import AddReport, Ingestion, source_path
from armrag.memory.intake import Intake
from armrag.memory.retrieval.options import Retrieval
from armrag.memory.store import Scope, Store, open_store
from armrag.models import Model
from armrag.models.encoders import Encoder

if TYPE_CHECKING:
    from armrag.memory.reuse.guesses import Guess
    from armrag.memory.reuse.index import ReplyOf, Templates
    from armrag.memory.structure.index import StructureIndex, StructureReport
    from armrag.tasks.binding.base import Binder
    from armrag.tasks.shapes import ShapeReader

_log = logging.getLogger(__name__)

DEFAULT_COLLECTION = "default"
_MOST_DOUBTS = 10_000


class Memory:
    """One collection of a SQLite file or a PostgreSQL database. Threads and processes may share it.

    The encoder is the one that the collection was built with, and is loaded when first needed.
    One that differs only in its query encoder, as `train rag` leaves it, is used to find passages.
    `base_url` is the server of an `openai:` encoder.

    With an `owner`, what is stored is that owner's, and is found beside the shared entries. With
    none, what is stored is shared, and only shared entries are found.
    """

    def __init__(
        self,
        path: str | PathLike[str] = "armrag.db",
        collection: str = DEFAULT_COLLECTION,
        *,
        encoder: str | Encoder | None = None,
        base_url: str | None = None,
        owner: str | None = None,
    ) -> None:
        self.path = path
        self.collection = collection
        if owner is not None and not owner_name(owner):
            raise InputError("The owner's name is empty. Give one, or leave it out to share.")
        check_collection(collection)
        self.bind(store := open_store(path, collection, owner_name(owner or "")))
        self.name, self.together, self.collections = store.name, store.together, store.collections
        self.settings, self.fingerprint = store.settings, store.fingerprint
        self.encoder = CollectionEncoder(store.of(""), encoder, base_url)
        self._focusing = Focusing(store, self.encoder)
        self._lock = threading.Lock()
        self.hidden: frozenset[str] = frozenset()
        self._indexes: dict[str, StructureIndex] = {}
        self._templates: dict[tuple[str, str], Templates] = {}

    def bind(self, store: Store) -> None:
        """Take the parts of a store that other packages may use. The rest is private to this."""
        self._store, self.owner, self.update_settings = store, store.owner, store.update_settings
        self.stored, self.documents, self.notes = store.entries, store.documents, store.notes
        self.replies, self.calls, self.checks = store.replies, store.calls, store.checks
        self.lists = store.lists

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_details: object) -> None:
        self._store.close(finish=error is None)

    def close(self, *, finish: bool = True) -> None:
        """Close it, once any work on its search index is done, or else at once."""
        self._store.close(finish=finish)

    def sibling(self, collection: str) -> "Memory":
        """Another collection of the same memory."""
        chosen, base_url = self.encoder.chosen, self.encoder.base_url
        return Memory(self.path, collection, encoder=chosen, base_url=base_url).of(self.owner)

    def of(self, owner: str) -> "Memory":
        """This collection as an owner sees it. It shares the connection, and costs nothing."""
        (view := copy(self)).bind(self._store.of(owner_name(owner)))
        return view

    def add(
        self,
        *paths: str | PathLike[str],
        sync: bool = False,
        encoding: str | None = None,
        vectors: Any = None,
        ray: str | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> AddReport:
        """Store files and folders as passages. Adding again encodes only what has changed.

        `sync` also erases the passages of files that are no longer in those folders.
        `vectors`, an array or a .npy file, has a row for each row of the only file. Each is then
        one passage. `ray` is the address of a cluster that is to do the encoding.
        """
        ingestion = self.ingestion(encoding, on_progress)
        if ray is not None:
            ingestion.use_ray(ray, self.encoder.base_url)
        return ingestion.run(paths, sync, vectors)

    def remember(self, entries: Iterable[Entry], vectors: Any = None) -> int:
        """Store entries, all or none, and return how many were new.

        `vectors` has a row for each, as the collection's encoder would give it.
        """
        new = self.intake.unstored([*entries], vectors)
        return self._store.entries.add(*new) if new else 0

    def train_structure(self, shapes: "ShapeReader | None" = None) -> "StructureReport":
        """Fit the `structure` retriever to the rationales, and group them by shape.

        `shapes` is your own function from a solved Problem to its shape: a name, a list of parts,
        or a mapping of parts to weights.
        """
        return self.structure.train(shapes)

    def search(
        self,
        text: str,
        k: int | None = None,
        *,
        retriever: str | None = None,
        kind: Kind | None = None,
        where: Mapping[str, object] | None = None,
        floor: float | Literal["auto"] | None = None,
        rerank: bool | str = False,
        rewritten: str | None = None,
        hops: int = 1,
        condenser: str | Model | None = None,
        instructions: str | None = None,
    ) -> list[Hit]:
        """The best k active entries, at most one for each problem.

        `where` keeps entries whose metadata has those values. `floor` drops hits whose cosine
        with the text is lower, whatever the retriever; "auto" is the collection's own floor.
        `rerank` has a cross-encoder, the default or a named one, choose among the best 20.
        `rewritten` is what the obfuscated retrievers look for, as `obfuscate` gives it.
        With `instructions`, even empty ones, what feedback taught under others is left out.

        With several `hops`, each finds k passages, and its hits' `facts` lead to the next. Those
        are chosen by `condenser`: a cross-encoder's name, or a model from `open_model`.
        """
        options = Retrieval(
            retriever=retriever,
            k=k,
            floor=floor,
            where=where or {},
            rerank=rerank,
            hops=hops,
            condenser=condenser,
        )
        return self.finder.find(storable(text), options, kind, rewritten, instructions)

    def nearest(
        self,
        vector: Any,
        k: int = DEFAULT_K,
        *,
        kind: Kind | None = None,
        where: Mapping[str, object] | None = None,
    ) -> list[Hit]:
        """A dense `search` for a query that is encoded already. No encoder is loaded."""
        try:
            query = np.asarray(vector, np.float32)
        except (TypeError, ValueError):
            query = np.empty((0, 0), np.float32)
        if query.ndim != 1 or not np.isfinite(query).all():
            raise InputError("Give the query as one row of finite numbers. For a text, use search.")
        if k < 0:
            raise InputError(f"k is {k}. Ask for 0 hits or more.")
        return self._store.search.nearest(query, k, Scope(kind, where or {}, self.hidden))

    def entries(self) -> Iterator[Entry]:
        """Every active or retired entry, oldest first: everyone's, or the owner's and shared."""
        return (entry for entry in self._store.entries.all(by_id=True) if entry.status != "pending")

    def forget(
        self,
        *ids: str,
        source: str | PathLike[str] | None = None,
        replies: bool = False,
        owner: str | None = None,
        everything: bool = False,
    ) -> int:
        """Erase entries with all their versions, and what drew on them. Returns their number.

        An id may also be that of a reply that awaits feedback. `source` is a file or a folder.
        `replies` erases every reply that awaits feedback or that `learn` and `evaluate` saved in
        order to resume. `owner` erases all that is an owner's, and `everything` the collection.
        """
        if owner is not None and not owner_name(owner):
            raise InputError("The owner's name is empty. Give the one whose entries are to go.")
        if self.owner and (everything or owner_name(owner or self.owner) != self.owner):
            raise InputError("An owner can forget only its own entries. Leave out the owner.")
        if self.collection not in self._store.collections():
            return 0
        if everything:
            return self._store.erasure.forget_collection()
        forgotten = self._store.of(owner_name(owner)).erasure.forget_owner() if owner else 0
        if replies:
            self._store.erasure.forget_calls()
        if source is not None:
            path = source_path(source)
            added = {
                name for name in self._store.documents.hashes() if Path(name).is_relative_to(path)
            }
            names = {str(source), str(path), *(added or [str(path.resolve())])}
            forgotten += self._store.erasure.forget_sources(sorted(names))
        return forgotten + (
            self._store.erasure.forget(self._with_earlier_versions(ids)) if ids else 0
        )

    def forget_file(self, source: str) -> int:
        """Erase all that came from the one file that is stored under exactly that source."""
        return self._store.erasure.forget_sources([source])

    def drop(self, *ids: str) -> None:
        """Delete entries whose text lives on in others, so that nothing needs to be scrubbed."""
        self._store.erasure.drop(ids)

    def stats(self) -> dict[str, Any]:
        """Counts of active entries, and what the collection remembers about its task."""
        totals: Counter[str] = Counter()
        origins: Counter[str] = Counter()
        for kind, status, origin, count in self._store.entries.counts():
            totals[kind if status == "active" else status] += count
            origins[origin] += count if (kind, status) == ("rationale", "active") else 0
        fingerprint, settings = self._store.fingerprint(), self._store.settings()
        return {
            "collection": self.collection,
            "rationales": totals["rationale"],
            "passages": totals["passage"],
            "retired": totals["retired"],
            "doubted": len(self._store.entries.doubted(0, _MOST_DOUBTS)),
            "origins": dict(+origins),
            "groups": [
                {"group": group or "unknown", "size": size, "solved": solved, "tried": tried}
                for group, size, solved, tried in self._store.notes.groups()
            ],
            "encoder": fingerprint and fingerprint.name,
            "hints": settings.get("hints", True),
            "retriever": settings.get("retriever", "auto"),
            "k": settings.get("k", DEFAULT_K),
            "floor": settings.get("floor", fingerprint and fingerprint.floor),
            "verifier": settings.get("verifier"),
            "instructions": settings.get("instructions"),
            "collections": self._store.collections(),
        }

    def reencode(self, encoder: str | Encoder) -> int:
        """Change the collection's encoder, in one step. Returns how many entries it holds."""
        had_own_fit = self._store.entries.has("rationale") and self.structure.has_own_shapes()
        count = self.encoder.replace(encoder)
        if had_own_fit:
            _log.warning("The fit to your own shapes is dropped. Run train structure again.")
        return count

    @property
    def finder(self) -> Finder:
        """What searches."""
        return Finder(
            self._store, self.encoder, self._focusing, lambda: self.structure, self.hidden
        )

    @property
    def intake(self) -> Intake:
        """What makes entries ready to be stored."""
        return Intake(
            self._store, self.encoder, self._focusing, lambda: self.structure.has_own_shapes()
        )

    @property
    def structure(self) -> "StructureIndex":
        """What the `structure` retriever has learnt."""
        from armrag.memory.structure.index import StructureIndex  # sqlglot is slow to import

        with self._lock:
            if not self._indexes:  # each owner's view shares it
                self._indexes["structure"] = StructureIndex(self._store, self.hidden)
            return self._indexes["structure"]

    def templates(self, binder: "Binder", reply_of: "ReplyOf") -> "Templates":
        """The solutions as templates. `reply_of` gives a solution as a whole reply."""
        from armrag.memory.reuse.index import Templates

        with self._lock:  # every view shares them
            if (name := (binder.name, binder.version)) not in self._templates:
                self._templates.clear()
                self._templates[name] = Templates(
                    self._store, binder, reply_of, lambda: self.encoder.load()[0]
                )
            return self._templates[name]

    def guesses(
        self,
        templates: "Templates",
        binder: "Binder",
        question: str,
        where: Mapping[str, object],
        key: str | None,
    ) -> "list[Guess]":
        """Those filled for a question, of the ones that serve under some instructions' key."""
        vector = self.encoder.query(self._focusing.focus(question) or question, "rationale")
        scope = Scope("rationale", where, self.hidden, key)
        return templates.guesses(self.owner, scope, question, vector, binder)

    def shapes(
        self, templates: "Templates", where: Mapping[str, object], key: str | None
    ) -> set[str]:
        """The keys of the templates that `guesses` draws on."""
        return templates.shapes(self.owner, Scope("rationale", where, self.hidden, key))

    def _with_earlier_versions(self, ids: Iterable[str]) -> list[str]:
        """Those ids, and every version of each.

        An edit from an earlier format has no link to its original, but keeps its source.
        """
        found = self._store.entries.versions(self._store.entries.get([*ids]))
        replaced = [
            old
            for entry in found
            if entry.origin == "feedback" and entry.source and EDITS not in entry.metadata
            for old in self._store.of(entry.owner).entries.solutions(entry.problem)
            if (old.status, old.source, old.labels) == ("retired", entry.source, entry.labels)
        ]
        if unknown := [i for i in {*ids} - {e.id for e in found} if not self._store.replies.get(i)]:
            _log.warning("Collection %r has no entry %s.", self.collection, some_of(unknown, 20))
        return [*{*ids, *(entry.id for entry in (*found, *replaced))}]

    def beside(self, collection: str) -> "Memory":
        """A sibling that keeps its own encoder, if it has one that can be opened by name."""
        other = Memory(self.path, collection, base_url=self.encoder.base_url)
        if (stored := other.fingerprint()) and not stored.name.startswith("python:"):
            return other.of(self.owner)
        other.close()
        return self.sibling(collection)

    def without(self, problems: Iterable[str]) -> "Memory":
        """This collection, searched and learnt from as if it had never held some problems."""
        view = copy(self)
        view.hidden = frozenset(problems)
        vars(view).update(_indexes={})
        return view

    def with_queries_of(self, checkpoint: Path) -> "Memory":
        """This collection, finding passages with the query encoder of a generator's checkpoint."""
        view = copy(self)
        view.encoder = self.encoder.with_queries_of(checkpoint)
        return view

    def ingestion(
        self, encoding: str | None, on_progress: Callable[[Progress], None] | None
    ) -> Ingestion:
        """One run of adding documents."""
        return Ingestion(self._store, self.encoder.load, encoding, on_progress)


def check_collection(name: str) -> None:
    """Raise unless a collection can have that name."""
    if not name.strip() or not name.isprintable() or len(name) > 200:
        raise InputError("Give --collection a name of 1 to 200 printable characters.")
