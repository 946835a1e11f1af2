"""A cross-encoder, which reads the query and a text together."""

from armrag import hub, weights
from armrag.encoders.recipe import read_tokenizer, tokenise
from armrag.encoders.runtime import WEIGHT_FILES, by_length, open_network
from armrag.errors import InputError
from armrag.records import Vectors

_LENGTH = 512


class Reranker:
    """A hub model or folder that is trained for sequence classification."""

    def __init__(self, name: str) -> None:
        folder = hub.locate(name, WEIGHT_FILES)
        config = weights.read_json(folder / "config.json")
        if "SequenceClassification" not in str(config.get("architectures")):
            raise InputError(
                f"{name} is not a cross-encoder. Give --reranker one, or use --rerank."
            )
        length = min(_LENGTH, config.get("max_position_embeddings", _LENGTH))
        self._tokenizer = read_tokenizer(name, folder, length)
        self._network = open_network(name, folder, "AutoModelForSequenceClassification")

    def score(self, query: str, texts: list[str]) -> Vectors:
        """Each text's logit of relevance."""

        def run(batch: list[str]) -> Vectors:
            logits = self._network(tokenise(self._tokenizer, [(query, text) for text in batch]))
            return logits[:, -1] - logits[:, 0] if logits.shape[1] > 1 else logits[:, 0]

        return by_length(texts, run)
