"""Tiny random-weight models with real tokenizers, one for each path through the code."""

import hashlib
import json
import string
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

CONTEXT = 64
TEXT = """the a an this that it is was were are be not and but or of to in on for with at from
i you he she we they my his her very too so good great fine lovely bad awful poor dull film movie
book day cat dog mat sat ran saw like love hate word text one two three parking question hello
world once upon time there quick brown fox jumps over lazy capital france paris yes no"""
NAMES = [
    "tiny-bert",
    "tiny-encoder",
    "tiny-sentiment",
    "tiny-multilabel",
    "tiny-reranker",
    "tiny-roberta",
    "tiny-gpt2",
    "tiny-llama",
    "tiny-modernbert",
    "tiny-neox",
    "tiny-opt",
    "tiny-mpnet",
    "tiny-qwen",
]


def tiny_models():
    """Name to folder. They are built once, and again when this file or transformers changes."""
    stamp = hashlib.sha256(Path(__file__).read_bytes() + version("transformers").encode())
    root = Path(__file__).parents[2] / ".cache" / "tiny" / stamp.hexdigest()[:12]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        if not (root / "done").exists():
            _build(root)
            (root / "done").touch()
    return {name: root / name for name in NAMES}


def _word_pieces():
    from transformers import BertTokenizer

    characters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation]
    pieces += [*(f"##{c}" for c in characters), "##ing", "##ed", *TEXT.split()]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    return BertTokenizer(vocab=vocabulary, model_max_length=CONTEXT)


def _byte_pairs(kind, specials):
    from tokenizers import ByteLevelBPETokenizer

    trained = ByteLevelBPETokenizer()
    corpus = [" " + " ".join(TEXT.split()), "The", "This", "Hello"]
    trained.train_from_iterator(corpus, 480, 1, show_progress=False, special_tokens=specials)
    model = json.loads(trained.to_str())["model"]
    merges = [tuple(merge) for merge in model["merges"]]
    return kind(vocab=model["vocab"], merges=merges, model_max_length=CONTEXT)


def _build(root):
    import torch
    import transformers as tf

    words = _word_pieces()
    gpt2 = _byte_pairs(tf.GPT2Tokenizer, ["<|endoftext|>"])
    roberta = _byte_pairs(tf.RobertaTokenizer, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    small = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sized = small | {"intermediate_size": 64, "max_position_embeddings": CONTEXT}
    distil = small | {"hidden_dim": 64, "max_position_embeddings": CONTEXT}
    marks = {"pad_token_id": 0, "cls_token_id": 2, "sep_token_id": 3}
    recipes = {
        "tiny-bert": (tf.BertForMaskedLM, words, sized),
        "tiny-encoder": (tf.BertModel, words, sized),
        "tiny-sentiment": (
            tf.DistilBertForSequenceClassification,
            words,
            distil | {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}},
        ),
        "tiny-multilabel": (
            tf.BertForSequenceClassification,
            words,
            sized
            | {"id2label": dict(enumerate(["joy", "anger", "fear"]))}
            | {"problem_type": "multi_label_classification"},
        ),
        "tiny-roberta": (
            tf.RobertaForMaskedLM,
            roberta,
            sized | {"max_position_embeddings": CONTEXT + 2, "type_vocab_size": 1},
        ),
        "tiny-gpt2": (
            tf.GPT2LMHeadModel,
            gpt2,
            ends | {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT},
        ),
        "tiny-llama": (tf.LlamaForCausalLM, gpt2, sized | ends | {"num_key_value_heads": 2}),
        "tiny-modernbert": (
            tf.ModernBertForMaskedLM,
            words,
            sized | marks | {"bos_token_id": 2, "eos_token_id": 3, "local_attention": 16},
        ),
        "tiny-neox": (tf.GPTNeoXForCausalLM, gpt2, sized | ends),
        # This family runs in transformers, and the others on the packed forward pass.
        "tiny-opt": (
            tf.OPTForCausalLM,
            gpt2,
            small | ends | {"ffn_dim": 64, "max_position_embeddings": CONTEXT},
        ),
        "tiny-mpnet": (
            tf.MPNetForMaskedLM,
            roberta,
            sized | {"max_position_embeddings": CONTEXT + 2},
        ),
        "tiny-qwen": (
            tf.Qwen3ForCausalLM,
            gpt2,
            sized | ends | {"num_key_value_heads": 2, "head_dim": 8},
        ),
        "tiny-reranker": (tf.BertForSequenceClassification, words, sized | {"num_labels": 1}),
    }
    for seed, (name, (kind, tokenizer, options)) in enumerate(recipes.items()):
        torch.manual_seed(seed)
        model = kind(kind.config_class(vocab_size=len(tokenizer), **options))
        with torch.no_grad():  # fresh biases are 0 and attention is flat, which would hide faults
            for parameter in model.parameters():
                parameter.add_(torch.randn_like(parameter) * 0.15)
        model.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
    _add_sentence_modules(root / "tiny-encoder")


def _add_sentence_modules(folder):
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate(
            [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
        )
    ]
    pooling = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True}
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 48}))
