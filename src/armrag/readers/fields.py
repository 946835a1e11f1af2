"""Which of a file's fields is the question, the answer, and so on."""

import re
from collections.abc import Iterable, Mapping

from armrag.core.errors import InputError

# For each role, groups of names in order of preference. Two names of one group are ambiguous.
_SYNONYMS = {
    "question": (
        "question", "questions questiontext qtext problem", "prompt input instruction",
        "text utterance", "query task q",
    ),
    "output": ("output", "modeloutput reply response completion prediction generation"),
    "answer": (
        "answer", "answers finalanswer correctanswer expectedanswer answerkey",
        "expected expectedoutput target gold groundtruth reference", "sql sqlquery goldsql",
        "testlist tests", "call calls", "toolcall toolcalls functioncall", "json", "solution",
        "label", "query", "output response completion result a",
        "correct", "test", "category intent",
    ),
    "rationale": (
        "rationale", "solution", "reasoning explanation workedsolution cot",
        "code canonicalsolution",
    ),
}  # fmt: skip


def plain(name: str) -> str:
    """A field's name without case, spaces, punctuation, or a unit in brackets."""
    return re.sub(r"(?<=\w) ?\([^()]*\)\s*$|[\W_]+", "", name.casefold()) or name


def assign(
    names: Iterable[str], roles: Iterable[str], chosen: Mapping[str, str], likely: Iterable[str]
) -> dict[str, str]:
    """The field for each role that has one. `likely` names are tried first for the answer."""
    free = list(names)
    found = {}
    for role in sorted(roles, key=lambda role: role not in chosen):
        groups = _SYNONYMS[role] if role != "answer" else (*likely, *_SYNONYMS[role])
        for group in [plain(chosen[role])] if role in chosen else groups:
            matches = [name for name in free if plain(name) in group.split()]
            matches = [chosen[role]] if chosen.get(role) in matches else matches
            if len(matches) > 1:
                raise InputError(
                    f"{matches[0]!r} and {matches[1]!r} could each be the {role}. "
                    f"Choose with --{role}-field."
                )
            if matches:
                found[role] = matches[0]
                free.remove(matches[0])
                break
    return found
