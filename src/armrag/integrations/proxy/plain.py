"""Tell whether a request wants only text, which something other than its model could write."""

from armrag.core.messages import Text
from armrag.integrations.proxy.dialects import Conversation, Json, reply_cap
from armrag.learning.review import MOST_CHARACTERS
from armrag.models.base import estimate_tokens

_ROLES = ("system", "developer", "user", "assistant")
_MORE_THAN_TEXT = (
    "tools", "functions", "logprobs", "top_logprobs", "logit_bias", "audio", "prompt", "background",
    "guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs",
    "grammar", "json_schema", "documents",
)  # fmt: skip


def is_plain(asked: Conversation, body: Json) -> bool:
    """Whether all of it is here, as text, and it asks for one reply in no special form."""
    text = body.get("text")
    forms = (body.get("response_format"), isinstance(text, dict) and text.get("format"))
    return (
        0 < len(asked.question) <= MOST_CHARACTERS
        and not (asked.is_chained or asked.goes_on or asked.has_tool_result)
        and all(turn.role in _ROLES for turn in asked.turns)
        and all(isinstance(part, Text) for turn in asked.turns for part in turn.parts)
        and not any(map(body.get, _MORE_THAN_TEXT))
        and all(not form or form == {"type": "text"} for form in forms)
        and body.get("n") in (None, 1)
        and "logprobs" not in str(body.get("include"))
    )


def allows(body: Json, reply: str) -> bool:
    """Whether a reply is within a request's cap, and holds nothing that it stops at."""
    given = body.get("stop") or []
    stops = given if isinstance(given, list) else [given]
    is_long = (cap := reply_cap(body)) and estimate_tokens(reply) > cap
    return not (is_long or any(str(stop) in reply for stop in stops))
