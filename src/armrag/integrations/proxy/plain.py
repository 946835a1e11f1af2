"""Tell whether something other than a request's model could write its reply."""

from armrag.core.calls import steps_in
from armrag.core.messages import Text
from armrag.integrations.proxy.asking import Conversation
from armrag.integrations.proxy.dialects import Json, reply_cap
from armrag.integrations.proxy.offers import formats, offered, takes_one_call
from armrag.learning.review import MOST_CHARACTERS
from armrag.models.base import estimate_tokens
from armrag.tasks import Task
from armrag.tasks.structured import CallTask, JsonTask

_ROLES = ("system", "developer", "user", "assistant")
_MORE_THAN_TEXT = (
    "functions", "logprobs", "top_logprobs", "logit_bias", "audio", "prompt", "background",
    "guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs",
    "grammar", "json_schema", "documents", "mcp_servers",
)  # fmt: skip


def is_plain(asked: Conversation, body: Json) -> bool:
    """Whether all of it is here, as text, and it asks for one reply in a form that we can check."""
    form, tools, thinking = offered(body), body.get("tools") or [], body.get("thinking")
    # Anthropic wants the thinking that led to a call back with its result, and we would have none.
    must_think = tools and isinstance(thinking, dict) and thinking.get("type") == "enabled"
    return (
        0 < len(asked.question) <= MOST_CHARACTERS
        and not (asked.is_chained or asked.goes_on or asked.has_tool_result)
        and all(turn.role in _ROLES for turn in asked.turns)
        and all(isinstance(part, Text) for turn in asked.turns for part in turn.parts)
        and not any(map(body.get, _MORE_THAN_TEXT))
        and (form.schema is not None or not formats(body))
        and isinstance(tools, list)
        and len(tools) == len(form.tools or ())
        and not (must_think or any(tool.get("type") == "custom" for tool in tools))
        and body.get("n") in (None, 1)
        and "logprobs" not in str(body.get("include"))
    )


def is_checked_by(task: Task | None, body: Json) -> bool:
    """Whether a collection's task knows a good reply from a bad one, in the request's form."""
    form = offered(body)
    if form.tools:
        return isinstance(task, CallTask) and form.schema is None
    return form.schema is None or isinstance(task, JsonTask)


def allows(body: Json, reply: str) -> bool:
    """Whether a reply is within a request's cap, and holds nothing that it stops at or forbids."""
    if takes_one_call(body) and any(step[1:] for step in steps_in(reply)[:1]):
        return False
    given = body.get("stop") or body.get("stop_sequences") or []
    stops = given if isinstance(given, list) else [given]
    is_long = (cap := reply_cap(body)) and estimate_tokens(reply) > cap
    return not (is_long or any(str(stop) in reply for stop in stops))
