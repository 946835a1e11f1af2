"""Record what verdicts do to entries, so that a reply can be put back as it was before them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from armrag.core.errors import ConflictError
from armrag.core.records import PendingReply
from armrag.learning import credit, editing
from armrag.memory.collection import Memory

_UNDONE = ["retired", "The verdict that stored it was undone."]
_OVERTAKEN = (
    "The entry that this verdict stored has since been edited, replaced or retired, so the verdict "
    "is not undone. Change that entry instead."
)
_MOST_VOUCHING = 20


def check_seen(now: PendingReply, seen: str | None) -> None:
    """Raise if a reply's feedback is no longer that which a reviewer saw."""
    if seen not in {None, now.feedback}:
        is_superseded = now.feedback and now.correct is None
        what = "The run has taken another step" if is_superseded else "Its verdict has changed"
        raise ConflictError(f"{what} since you saw this reply, so nothing was changed.")


@contextmanager
def recorded(memory: Memory, reply: str, ids: Sequence[str], reason: str) -> Iterator[None]:
    """Within a verdict's transaction. `ids` are the entries that it may store, retire or doubt."""
    before = _states(memory, ids)
    yield
    changes = memory.replies.record(reply).get("changes", {})
    for name, after in _states(memory, ids).items():
        if after != (was := before.get(name, _UNDONE)):
            first, last = changes.get(name, (was, was))
            changes[name] = (first if last == was else was, after)
    memory.replies.set_record(reply, {"reason": reason, "changes": changes})


def give_reason(memory: Memory, reply: str, reason: str) -> None:
    """Within a transaction, change why a reply has its verdict."""
    memory.replies.set_record(reply, memory.replies.record(reply) | {"reason": reason})


def undo(memory: Memory, held: PendingReply) -> None:
    """Within a transaction. An entry that something else has changed since is left as it is."""
    anyone, replies = memory.of(""), memory.replies
    changes = replies.record(held.id).get("changes")
    if changes is None:  # it was judged before such records were kept
        taught = [held.entry] if held.entry not in held.hints else []
        changes = {name: (_UNDONE, now) for name, now in _states(memory, taught).items()}
    stored = anyone.stored.get([held.entry]) if held.entry in changes else []
    if any(entry.status != "active" for entry in stored):
        raise ConflictError(_OVERTAKEN)

    def hand_over(name: str, heirs: Sequence[PendingReply]) -> None:
        """Another verdict would have made the same change, so undoing that one is to revert it."""
        for heir in heirs[:1]:
            record = replies.record(heir.id)
            handed = record.get("changes", {}) | {name: changes.pop(name)}
            replies.set_record(heir.id, record | {"changes": handed})

    if stored:
        hand_over(held.entry, _also_teaching(anyone, held, [held.entry]))
    for name, (status, _) in _states(memory, [*changes]).items():
        if (changes[name][0][0], status) == ("active", "retired"):
            teaching = _also_teaching(anyone, held, _later_answers(anyone, name, changes))
            hand_over(name, [other for other in teaching if not other.correct])
    for name, now in _states(memory, [*changes]).items():
        (status, doubt), after = changes[name]
        if now[0] == after[0] and (now == after or status == "retired"):
            anyone.stored.set_status([name], status, doubt)
            anyone.stored.set_doubt([name], doubt)
    credit.uncount(memory, held)
    replies.reopen(held.id)


def _also_teaching(memory: Memory, held: PendingReply, ids: Sequence[str]) -> list[PendingReply]:
    """The other replies whose verdicts stand behind any of some entries."""
    others = map(memory.replies.get, memory.lists.judged(ids, [held.id], _MOST_VOUCHING))
    return [other for other in others if other and other.entry in ids]


def _later_answers(memory: Memory, name: str, but: Collection[str]) -> list[str]:
    """Those in use that have answered an entry's question since it was stored."""
    later = takewhile(lambda entry: entry.id != name, editing.history(memory, name))
    return [entry.id for entry in later if entry.status == "active" and entry.id not in but]


def _states(memory: Memory, ids: Sequence[str]) -> dict[str, list[str]]:
    return {entry.id: [entry.status, entry.doubt] for entry in memory.of("").stored.get(ids)}
