"""The finished model calls that let a run resume."""

import json

from armrag.core.records import Reply, SavedReply, digest
from armrag.memory.store.database import create_collection
from armrag.memory.store.part import GIVEN, Part
from armrag.memory.store.rows import marks, to_json


class Calls(Part):
    """Each owner has its own."""

    def get(self, key: str) -> SavedReply | None:
        """A finished model call."""
        query = (
            "SELECT problem, prompt, hints, seconds, settled, text, cut_off, prompt_tokens, "
            "output_tokens FROM calls WHERE collection = ? AND key = ?"
        )
        for row in self._read(query, self._collection, self._own(key)):
            problem, prompt, hints, seconds, settled, text, cut_off, *tokens = row
            reply, hints = Reply(text, bool(cut_off), *tokens), tuple(json.loads(hints))
            return SavedReply(key, problem, prompt, hints, reply, seconds, bool(settled))
        return None

    def save(self, call: SavedReply) -> None:
        """Record a finished model call."""
        name, reply = self._collection, call.reply
        row = (
            name, self._own(call.key), call.problem, call.prompt, to_json(call.hints), reply.text,
            int(reply.cut_off), reply.prompt_tokens, reply.output_tokens, call.seconds,
            int(call.settled), self._owner,
        )  # fmt: skip
        with self._store.together() as db:
            create_collection(db, name)
            hints = db.rows(f"SELECT 1 FROM entries WHERE {GIVEN}", name, [*call.hints])
            if len(hints) < len(set(call.hints)):
                return  # a hint was forgotten while the model wrote
            db.run("DELETE FROM calls WHERE collection = ? AND key = ?", *row[:2])
            db.run(f"INSERT INTO calls VALUES {marks(len(row))}", *row)

    def _own(self, key: str) -> str:
        return digest(key, self._owner) if self._owner else key
