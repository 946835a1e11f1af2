"""Tiny networks with random weights, saved as transformers saves real ones."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

PAD, END, START, UNKNOWN = range(4)
SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "bos_token": "<s>", "unk_token": "<unk>"}
COLOURS = ["red", "green", "blue", "black"]
THINGS = ["apple", "boat", "coat", "door", "egg", "fence", "gate", "hat"]
WORDS = [*COLOURS, *THINGS, "colour", "is", "the", "what", "of"]

_IDS = {"pad_token_id": PAD, "eos_token_id": END, "bos_token_id": START}
_T5 = {"d_model": 32, "d_ff": 48, "d_kv": 8, "num_heads": 2, "num_layers": 2, **_IDS}
_T5 |= {"decoder_start_token_id": PAD, "dropout_rate": 0.05}
_BERT = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
_BERT |= {"num_hidden_layers": 2, "max_position_embeddings": 128}
_STEADY = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
_SHAPES = {
    "t5": _T5,
    "flan": _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    "bart": {"d_model": 32, "decoder_start_token_id": END, "forced_eos_token_id": None, **_IDS}
    | {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 48))
    },
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, **_IDS},
    "llama": _BERT | {"num_key_value_heads": 1, **_IDS},
    "bert": _BERT | _STEADY,
    "dpr": _BERT,
}


def network(kind, vocabulary=None, seed=0, loader=None, spread=0.25):
    torch.manual_seed(seed)
    size = vocabulary or len(SPECIAL) + len(WORDS)
    config = transformers.AutoConfig.for_model(
        "t5" if kind == "flan" else kind, vocab_size=size, **_SHAPES[kind]
    )
    if loader:
        model = getattr(transformers, loader)(config)
    elif kind in {"bert", "dpr"}:
        model = transformers.AutoModel.from_config(config)
    elif config.is_encoder_decoder:
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    else:
        model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        parameter.data = torch.randn_like(parameter) * spread + is_gain
    return model.eval()


def tokenizer():
    vocabulary = {word: at for at, word in enumerate([*SPECIAL.values(), *WORDS])}
    inner = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    inner.post_processor = processors.TemplateProcessing(
        single="$A </s>", pair="$A </s> $B </s>", special_tokens=[("</s>", END)]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **SPECIAL)


def saved(folder, kind, **options):
    network(kind, **options).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def probabilities(model, prompt, target):
    """Each target token's probability, from one plain pass with no padding and no cache."""
    if model.config.is_encoder_decoder:
        shifted = torch.tensor([[model.config.decoder_start_token_id, *target[:-1]]])
        logits = model(input_ids=torch.tensor([prompt]), decoder_input_ids=shifted).logits[0]
    else:
        logits = model(torch.tensor([[*prompt, *target[:-1]]])).logits[0, len(prompt) - 1 :]
    return [row[token].item() for row, token in zip(logits.softmax(1), target, strict=True)]
