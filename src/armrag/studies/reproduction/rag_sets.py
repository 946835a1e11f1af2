"""The RAG paper's four tasks: their data sets, prompts, metrics and corpora."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from armrag.core.errors import InputError
from armrag.core.records import Progress
from armrag.memory.collection import Memory
from armrag.readers.datasets import NOT_ENOUGH_INFO, REFUTES, SUPPORTS, Example, read_examples
from armrag.readers.documents import Section, read_document
from armrag.readers.problems import ProblemFile
from armrag.tasks.exact import holds_answer

References = Sequence[Sequence[str]]


def _exact_match(reply: str, answers: Sequence[str]) -> bool:
    from torchmetrics.functional.text import squad

    wanted: dict[str, Any] = {"id": "", "answers": {"text": list(answers)}}
    return bool(squad({"id": "", "prediction_text": reply}, wanted)["exact_match"])


def _matches(text: str, patterns: Sequence[str], *, anywhere: bool = False) -> bool:
    """As in DPR: a reply must match from its start, and a passage anywhere."""
    for pattern in patterns:
        try:
            if (re.search if anywhere else re.match)(pattern, text, re.IGNORECASE):
                return True
        except re.error:
            continue  # a few of TREC's patterns are not valid in Python
    return False


def _rouge_l(replies: Sequence[str], references: References) -> float:
    from torchmetrics.functional.text.rouge import rouge_score

    return float(rouge_score(replies, references, rouge_keys="rougeL")["rougeL_fmeasure"])


def _bleu_1(replies: Sequence[str], references: References) -> float:
    from torchmetrics.functional.text import sacre_bleu_score

    return float(sacre_bleu_score(replies, references, n_gram=1, lowercase=True))


def _distinct_trigrams(replies: Sequence[str], _references: References) -> float:
    """The paper's measure of diversity: their share of all the replies' trigrams."""
    texts = (re.findall(r"\w+", reply.lower()) for reply in replies)
    found = [tuple(words[at : at + 3]) for words in texts for at in range(len(words) - 2)]
    return len(set(found)) / max(1, len(found))


@dataclass(frozen=True, kw_only=True)
class RagSet:
    """Either each reply is right or wrong, or `overlaps` score them all together."""

    title: str
    metric: str = ""
    is_right: Callable[[str, Sequence[str]], bool] | None = None
    overlaps: Mapping[str, Callable[[Sequence[str], References], float]] = field(
        default_factory=dict
    )
    """The first is a mean over the replies, so arms can be paired by it."""
    holds: Callable[[str, Sequence[str]], bool] | None = None
    """Whether a passage holds the answer."""
    pose: str = "{}"
    labels: Mapping[str, str] = field(default_factory=dict)
    """For a classification, the word that stands for each label."""
    is_reversed: bool = False
    """The answer is given, and the question is to be written."""
    max_tokens: int = 20

    def prepared(self, examples: Sequence[Example]) -> list[Example]:
        """Those that can be scored, the right way round."""
        usable = [
            e for e in examples if e.answers and (not self.labels or e.answers[0] in self.labels)
        ]
        if not self.is_reversed:
            return usable
        return [replace(e, question=e.answers[0], answers=(e.question,)) for e in usable]


_OPEN = RagSet(
    title="open-domain QA", metric="exact match", is_right=_exact_match, holds=holds_answer
)
_TREC = replace(
    _OPEN, metric="match", is_right=_matches, holds=lambda t, a: _matches(t, a, anywhere=True)
)
_ABSTRACTIVE = RagSet(
    title="abstractive QA",
    overlaps={"ROUGE-L": _rouge_l, "BLEU-1": _bleu_1},
    pose='Write a sentence that answers the question "{}?"',
    max_tokens=64,
)
_GENERATION = RagSet(
    title="question generation",
    overlaps={"ROUGE-L": _rouge_l, "BLEU-1": _bleu_1, "distinct trigrams": _distinct_trigrams},
    pose='Write a question whose answer is "{}".',
    is_reversed=True,
    max_tokens=32,
)
_TWO_WAY = RagSet(
    title="fact verification, 2-way",
    metric="accuracy",
    is_right=lambda reply, labels: reply == labels[0],
    pose='Can we conclude that "{}"?\n\nOPTIONS:\n- Yes\n- No',
    labels={SUPPORTS: "Yes", REFUTES: "No"},
)
_THREE_WAY = replace(
    _TWO_WAY,
    title="fact verification, 3-way",
    pose='Can we conclude that "{}"?\n\nOPTIONS:\n- Yes\n- It\'s impossible to say\n- No',
    labels={**_TWO_WAY.labels, NOT_ENOUGH_INFO: "It's impossible to say"},
)

_ORACLE, _SQUAD = "nq-open-oracle/nq-open-oracle.jsonl", "squad/dev-v1.1.json"
_CLAPNQ, _FM2 = "clapnq/clapnq_dev_answerable.jsonl", "fool-me-twice/dev.jsonl"
_WIKIPEDIA = (
    _ORACLE,
    _SQUAD,
    "dpr/psgs-sample.tsv",
    _CLAPNQ,
    "hotpotqa/hotpot_dev_distractor.sample103.json",
    "hotpotqa/hotpot_distractor.sample200.json",
    "hotpotqa/hotpot_train.sample100.json",
    "2wikimultihopqa/2wiki.sample164.json",
)


@dataclass(frozen=True)
class DataSet:
    """A task, with the usual places of its questions and its corpus under the data folder."""

    task: RagSet
    file: str = ""
    corpus: tuple[str, ...] = ()


SETS = {
    "nq": DataSet(_OPEN, "nq-open/NQ-open.dev.jsonl", _WIKIPEDIA),
    "triviaqa": DataSet(_OPEN, "triviaqa/trivia-test.sample1000.tsv", _WIKIPEDIA),
    "webquestions": DataSet(_OPEN, "webquestions/test.json", _WIKIPEDIA),
    "curatedtrec": DataSet(_TREC, "curatedtrec/curated-test.tsv", _WIKIPEDIA),
    "clapnq": DataSet(_ABSTRACTIVE, _CLAPNQ, _WIKIPEDIA),
    "squad": DataSet(_GENERATION, _SQUAD, _WIKIPEDIA),
    "scifact": DataSet(_THREE_WAY, "scifact/claims_dev.jsonl", ("scifact/corpus.jsonl",)),
    "fm2": DataSet(_TWO_WAY, _FM2, (_FM2,)),
    "nq-oracle": DataSet(_OPEN, _ORACLE, (_ORACLE,)),
    "msmarco": DataSet(_ABSTRACTIVE),
    "jeopardy": DataSet(_GENERATION),
    "fever": DataSet(_THREE_WAY),
    "fever-2way": DataSet(_TWO_WAY),
}
USUAL = list(SETS)[:8]


def add_corpus(
    memory: Memory, path: Path, on_progress: Callable[[Progress], None] | None = None
) -> None:
    """Add the passages that come with a data set's questions, or else a file of documents."""
    memory.ingestion(None, on_progress).add_sections(path.resolve(), _sections(path))


def _sections(path: Path) -> Iterator[Section]:
    passages = {}
    if path.suffix in {".json", ".jsonl"}:
        try:
            examples = read_examples(ProblemFile(path))
            passages = {p.id: p for e in examples for p in (*e.positives, *e.negatives)}
        except InputError:
            passages = {}  # read as documents, which names any real fault
    yield from (Section(title=p.title, text=p.text) for p in passages.values())
    if not passages:
        yield from (part for part in read_document(path) if isinstance(part, Section))
