"""Questions whose supporting sentences are marked, in HotpotQA's layout or that of its hub copy."""

from dataclasses import dataclass
from typing import Any

from armrag.core.errors import InputError, refuse_rows
from armrag.readers.problems import ProblemFile

Sentence = tuple[str, str]
"""Its paragraph's title, and its text."""


@dataclass(frozen=True)
class Supported:
    """A question, the sentences that answer it, and the others that came with it."""

    question: str
    facts: tuple[Sentence, ...]
    others: tuple[Sentence, ...]


def read_supported(file: ProblemFile) -> list[Supported]:
    """Every row needs `question`, `context` and `supporting_facts`."""
    examples, faults = [], []
    for line, row in file.rows(["question"]):
        try:
            examples.append(_supported(row))
        except (AttributeError, KeyError, TypeError, ValueError):
            faults.append(
                f"{file.path}, line {line}: it needs a question, context as [title, sentences] "
                "pairs, and supporting_facts as [title, index] pairs that point into that"
            )
    refuse_rows(faults)
    if not examples:
        raise InputError(f"{file.path} has no rows. Give it one row for each question.")
    return examples


def _supported(row: Any) -> Supported:
    def pairs(value: Any, second: str) -> Any:
        return zip(value["title"], value[second], strict=True) if isinstance(value, dict) else value

    marked = {(title, int(at)) for title, at in pairs(row["supporting_facts"], "sent_id")}
    sorted_out: dict[bool, list[Sentence]] = {True: [], False: []}
    for title, sentences in pairs(row["context"], "sentences"):
        if not isinstance(sentences, list):
            raise TypeError
        for at, text in enumerate(sentences):
            if text.strip():
                sorted_out[(title, at) in marked].append((title.strip(), " ".join(text.split())))
    if not (sorted_out[True] and row["question"].strip()):
        raise ValueError
    return Supported(row["question"].strip(), tuple(sorted_out[True]), tuple(sorted_out[False]))
