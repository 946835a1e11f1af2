"""Have a model write the question that a query answers."""

import re
from collections.abc import Sequence
from functools import partial

from armrag.core.records import Message, Request
from armrag.models import Model
from armrag.pipeline.saving import SavedReplies, Written
from armrag.readers.statements import is_statement
from armrag.tasks.spans import visible
from armrag.tasks.sql.drafting.history import PastQuery

_TASK = (
    "Write the one question, in plain words, that the SQL query answers. Cover every condition, "
    "and write each value just as the query does. Write nothing else."
)
_SHOWN = (
    (
        PastQuery(
            "SELECT AVG(pages) FROM books WHERE genre = 'poetry' AND published > 1990",
            "CREATE TABLE books (title text, genre text, pages integer, published integer);",
            ("poetry", "1990"),
        ),
        "What is the average number of pages of poetry books published after 1990?",
    ),
    (
        PastQuery(
            "SELECT airline FROM flights WHERE origin = 'Oslo' GROUP BY airline "
            "ORDER BY COUNT(*) DESC LIMIT 3",
            "CREATE TABLE flights (airline text, origin text, seats integer);",
            ("Oslo", "3"),
        ),
        "Which 3 airlines have the most flights from Oslo?",
    ),
)
_LONGEST, _FEWEST_WORDS = 500, 3
_LEAD_IN = re.compile(r"\A[\s*]*(?:question\W*?:[\s*]*)?", re.IGNORECASE)
_SQL = re.compile(r"```|\bSELECT\b.*\bFROM\b")


def question_for(
    query: PastQuery, models: Sequence[Model], saved: SavedReplies, instructions: str
) -> tuple[str, str] | None:
    """A question that names the query's values, and its writer. Each model has two tries."""
    turns = [("system", "\n\n".join(filter(None, (_TASK, instructions))))]
    for shown, asked in _SHOWN:
        turns += [("user", _posed(shown)), ("assistant", asked)]
    for model in models:
        own, said = saved.of(model), [*turns, ("user", _posed(query))]
        for _ in range(2):
            messages = [Message(role=role, content=content) for role, content in said]
            reply = own.reply(own.key(messages), query.text, partial(_write, model, messages)).reply
            question = "" if reply.cut_off else _question_in(reply.text)
            missing = query.unnamed_in(question)
            if question and not missing:
                return question, model.name
            need = f" It must include: {', '.join(missing)}" if missing else ""
            said += [
                ("assistant", visible(reply.text)[:_LONGEST] or "?"),
                ("user", f"Write the question again, as one sentence with no SQL.{need}"),
            ]
    return None


def _write(model: Model, messages: Sequence[Message]) -> Written:
    return model.generate(Request(messages)), (), ""


def _posed(query: PastQuery) -> str:
    values = f"\nThe question must include: {', '.join(query.values)}" if query.values else ""
    return f"{query.tables}\nQuery: {query.text}{values}"


def _question_in(reply: str) -> str:
    """The first line that is no lead-in, if that is a sentence."""
    lines = (_LEAD_IN.sub("", line).strip("* \t") for line in visible(reply).splitlines())
    line = next((line for line in lines if line and not line.endswith(":")), "")
    line = re.sub(r'\A["“]([^"“”]*)["”]\Z', r"\1", line)
    is_sentence = len(line.split()) >= _FEWEST_WORDS or not line.isascii()
    is_sql = is_statement(line) or _SQL.search(line)
    return line if is_sentence and len(line) <= _LONGEST and not is_sql else ""
