"""An example selector and a retriever for LangChain. They need `langchain-core`."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.retrievers import BaseRetriever

from armrag.core.entries import Solution
from armrag.core.errors import InputError
from armrag.core.records import Kind
from armrag.memory.collection import Memory
from armrag.pipeline.prompts import shown_reply
from armrag.pipeline.recall import working_solutions


class ExampleSelector(BaseExampleSelector):
    """Rationales as `{input_key: question, output_key: reply}`.

    `search` goes to `Memory.search`. With `escape`, braces are doubled, which the plain
    `FewShotPromptTemplate` needs since it reads its examples as a template.
    """

    def __init__(
        self,
        memory: Memory,
        input_key: str = "input",
        output_key: str = "output",
        *,
        escape: bool = False,
        **search: Any,
    ) -> None:
        self._memory, self._keys, self._escape = memory, (input_key, output_key), escape
        self._search = {"floor": "auto", **search, "kind": "rationale"}

    def add_example(self, example: Mapping[str, Any]) -> str:
        """Store a trusted example, and return its id."""
        question, reply = _values(example, self._keys)
        (entry,) = self._memory.intake.named(
            [Solution(question=question, rationale=reply, answer=reply)]
        )
        self._memory.remember([entry])
        return entry.id

    def select_examples(self, input_variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The best comes last, next to the question."""
        (question,) = _values(input_variables, self._keys[:1])
        examples = []
        for hit in reversed(working_solutions(self._memory, question, **self._search)):
            texts = [hit.solution.asked, shown_reply(hit.solution, None)]
            if self._escape:
                texts = [text.replace("{", "{{").replace("}", "}}") for text in texts]
            examples.append(dict(zip(self._keys, texts, strict=True)))
        return examples


class Retriever(BaseRetriever):
    """Entries as documents, with their other fields and their score as metadata."""

    memory: Memory
    k: int | None = None
    kind: Kind | None = None
    search: dict[str, Any] = {}  # noqa: RUF012
    """More arguments for `Memory.search`."""

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        documents = []
        for hit in self.memory.search(query, self.k, kind=self.kind, **self.search):
            fields = hit.to_json()
            text, metadata = fields.pop("text"), fields.pop("metadata") | fields
            documents.append(Document(text, id=hit.entry.id, metadata=metadata))
        return documents


def _values(given: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    if missing := [key for key in keys if key not in given]:
        raise InputError(
            f"There is no {missing[0]!r} among {', '.join(given)}. Set input_key and output_key."
        )
    return [str(given[key]) for key in keys]
