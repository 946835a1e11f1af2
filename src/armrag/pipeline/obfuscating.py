"""ARM-RAG's own obfuscation, in which the model finds a question's nouns and names."""

import re

from armrag.core.records import Message, Request
from armrag.memory.retrieval.obfuscation import obfuscated
from armrag.models import ModelLike, open_model
from armrag.models.base import Model
from armrag.pipeline.saving import SavedReplies, Written
from armrag.tasks.spans import visible

_TASK = "List the nouns and names in the text, with commas between them. Write nothing else."
_SHOWN = {
    "Priya packs 6 jars in each crate. How many crates hold 54 jars?": "Priya, jars, crate, crates",
    "Which rivers flow through both Peru and Brazil?": "rivers, Peru, Brazil",
}


def obfuscate(question: str, model: ModelLike | None = None) -> str:
    """The question with its nouns and names replaced. Rules find them, or else the model does."""
    return obfuscated(question) if model is None else by_model(question, open_model(model), None)


def by_model(question: str, model: Model, saved: SavedReplies | None) -> str:
    """The same. With `saved`, a question costs one call however often it is asked."""
    turns = [("system", _TASK)]
    for text, nouns in _SHOWN.items():
        turns += [("user", f"Text: {text}"), ("assistant", nouns)]
    messages = [Message(role=r, content=c) for r, c in [*turns, ("user", f"Text: {question}")]]

    def write() -> Written:
        return model.generate(Request(messages)), (), ""

    reply = saved.reply(saved.key(messages), question, write).reply if saved else write()[0]
    return obfuscated(question, re.findall(r"[^\W\d_]{2,}", visible(reply.text)))
