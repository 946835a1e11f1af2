"""One question of the RAG protocol, answered in each way of using the passages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from armrag.core.answers import Hit
from armrag.core.parallel import on_torch_thread
from armrag.core.query import Query
from armrag.core.records import Message, Problem
from armrag.models.base import Scorer
from armrag.models.decoding.marginals import LIKELIHOODS, log_prior
from armrag.models.decoding.sequence import decode_sequence
from armrag.models.decoding.token import decode_token
from armrag.models.decoding.tree import Logs, Tree
from armrag.pipeline.pipeline import Pipeline
from armrag.readers.datasets import Example
from armrag.studies.reproduction.rag_report import ARMS, DENSE_TOP, FIXED_K
from armrag.studies.reproduction.rag_sets import RagSet


class Trial:
    """The passages are read once, for every marginal at every k."""

    def __init__(
        self, task: RagSet, example: Example, pipeline: Pipeline, ks: Sequence[int], beams: int
    ) -> None:
        assert isinstance(pipeline.model, Scorer)
        self._model: Scorer = pipeline.model
        pipeline = replace(pipeline, asks_instructions=task.pose != "{}")
        self._task, self._example, self._pipeline = task, example, pipeline
        self._ks, self._beams = ks, beams
        self._problem = Problem(task.pose.format(example.question))
        found = self._search(
            max(ks), pipeline.recall.retrieval.retriever, pipeline.recall.retrieval.rerank
        )
        prompts = pipeline.prompts_by_entry(Query(self._problem), found)
        self._hits = [found[at] for at in prompts]
        self._chats = [prompt.messages for prompt in prompts.values()]

    def record(self, arms: Sequence[str]) -> dict[str, Any]:
        """Each arm's reply at each k, and whether the passages that it saw hold the answer.

        Any other ranking than the plain dense one is set beside that one's top passage.
        """
        pipeline, holds, answers = self._pipeline, self._task.holds, self._example.answers
        seen = {arm: self._hits for arm in ARMS if arm in arms}
        if "top" in arms and (
            pipeline.recall.retrieval.rerank
            or pipeline.recall.retrieval.retriever not in {None, "dense"}
        ):
            seen[DENSE_TOP] = self._search(1, "dense", False)

        def replies() -> dict[str, dict[str, str]]:
            fixed = {arm: [k] for arm, k in FIXED_K.items()}
            return {
                arm: {str(k): self._reply(arm, hits[:k]) for k in fixed.get(arm, self._ks)}
                for arm, hits in seen.items()
            }

        held = {
            arm: [holds(hit.entry.searched, answers) for hit in hits]
            for arm, hits in seen.items()
            if holds
        }
        return {
            "question": self._example.question,
            "answers": answers,
            "holds": held,
            "replies": on_torch_thread(replies),
        }

    def _search(self, k: int, retriever: str | None, rerank: bool | str) -> list[Hit]:
        memory, question = self._pipeline.memory, self._example.question
        return memory.search(question, k, retriever=retriever, kind="passage", rerank=rerank)

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._model.read(self._chats))

    def _reply(self, arm: str, hits: Sequence[Hit]) -> str:
        if len(hits) == 1 and self._hits and hits[0].entry == self._hits[0].entry:
            return self._decoded(self._tree, np.zeros(1), "token", self._chats)
        if hits and arm in LIKELIHOODS:
            prior = log_prior(np.array([hit.score for hit in hits]), self._pipeline.temperature)
            return self._decoded(self._tree, prior, arm, self._chats)
        chats = [self._pipeline.prompt(Query(self._problem), hits, brief=True).messages]
        return self._decoded(Tree(self._model.read(chats)), np.zeros(1), "token", chats)

    def _decoded(
        self, tree: Tree, prior: Logs, decode: str, chats: Sequence[Sequence[Message]]
    ) -> str:
        task, model = self._task, self._model
        if task.labels:
            tokens = tree.score([model.target(word) for word in task.labels.values()], len(prior))
            totals = [LIKELIHOODS[decode](prior, each) for each in tokens]
            return list(task.labels)[int(np.argmax(totals))]
        decoder = decode_sequence if decode == "sequence" else decode_token
        best = decoder(tree, prior, self._beams, task.max_tokens)
        return model.text(best.ids, chats[: len(prior)]).strip()
