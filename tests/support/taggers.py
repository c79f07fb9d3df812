"""Tiny token classifiers with each kind of tokenizer, and texts with spans for them to learn."""

import random

import torch
import transformers

from tests.support.tiny_models import CONTEXT, TEXT

TAGS = ["O", "B-PER", "I-PER", "B-creative-work", "I-creative-work"]
PETS, PLACES = ["cat", "dog", "brown fox", "lazy dog"], ["paris", "france"]


def sentence_pieces():
    letters = [(letter, -9.0) for letter in "▁abcdefghijklmnopqrstuvwxyzHP.,()"]
    specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>")]
    words = [(f"▁{word}", -2.0) for word in dict.fromkeys(TEXT.split())]
    return transformers.XLMRobertaTokenizer([*specials, *letters, *words], model_max_length=CONTEXT)


def save_tagger(folder, tiny, family, tags=TAGS):
    """A random-weight token classifier of this family, with the family's kind of tokenizer."""
    source = tiny["tiny-roberta" if family == "xlm-roberta" else f"tiny-{family}"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    config = transformers.AutoConfig.from_pretrained(source, id2label=dict(enumerate(tags)))
    if family == "xlm-roberta":
        tokenizer = sentence_pieces()
        fields = config.to_dict() | {"vocab_size": len(tokenizer), "model_type": family}
        config = transformers.XLMRobertaConfig(**fields)
    torch.manual_seed(0)
    model = transformers.AutoModelForTokenClassification.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.15)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def tagged_sentences(count, seed=0):
    """Random words among which pets and places are tagged. Each is a list of (word, tag)."""
    draw = random.Random(seed)
    others = [word for word in TEXT.split() if word not in " ".join(PETS + PLACES).split()]
    sentences = []
    for _ in range(count):
        sentence = []
        for label, names in draw.sample([("PET", PETS), ("PLACE", PLACES)], 2):
            sentence += [
                (word, "O") for word in draw.choices([*others, *"(),,"], k=draw.randint(1, 4))
            ]
            words = draw.choice(names).split()
            sentence += [(word, f"{'I' if at else 'B'}-{label}") for at, word in enumerate(words)]
        sentences.append([*sentence, (".", "O")])
    return sentences


def as_conll(sentences):
    return "\n".join("".join(f"{word}\t{tag}\n" for word, tag in one) for one in sentences)
