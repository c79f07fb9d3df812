import math
import random
from dataclasses import replace

import pytest
import sacrebleu
import torch
from safetensors.torch import load_file

from headwater_models.errors import TrainingError
from headwater_models.language.recipes.corpus import Corpus, Document
from headwater_models.language.recipes.evaluation import Evaluator
from headwater_models.language.recipes.fitting import fit
from headwater_models.language.recipes.lstm import LstmModel, LstmNetwork
from headwater_models.language.recipes.options import LanguageMetrics, LanguageOptions
from headwater_models.supervision import Unsupervised
from headwater_models.training import memory
from tests.support.training import Interrupted, Keeper

WORDS = ["the", "river", "runs", "past", "a", "mill", "and", "turns", "its", "wheel"]
SMALL = {"width": 32, "layers": 1, "context": 32, "epochs": 2}


def sentences(count, seed):
    draw = random.Random(seed)
    return [Document(" ".join(draw.choices(WORDS, k=draw.randint(3, 9)))) for _ in range(count)]


CORPUS = Corpus(sentences(60, 0), sentences(8, 1), sentences(8, 2), continuous=False)


def no_progress(fraction):
    pass


def trained(folder, corpus=CORPUS, base=None, supervisor=None, **options):
    folder.mkdir(exist_ok=True)
    supervisor = supervisor or Unsupervised()
    return fit(corpus, LanguageOptions(**options), folder, supervisor, base=base, device="cpu")


def test_an_lstm_run_in_pieces_and_in_a_batch_gives_the_logits_of_its_training_pass():
    torch.manual_seed(0)
    model = LstmModel(LstmNetwork(20, 32, 2, dropout=0.5))
    ids = torch.randint(20, (1, 12))
    expected = model.network(ids, torch.ones_like(ids, dtype=torch.bool))
    past = model.new_past()
    first = model.forward([[1] * 9, ids[0, :5].tolist()], [None, past], [0, 5])
    model.forward([[3, 4]], [past.fork()], [1])
    second = model.forward([ids[0, 5:].tolist(), [2]], [past, None], [7, 0])
    torch.testing.assert_close(model.logits(torch.cat([first, second])), expected)


def test_a_scratch_model_is_a_plain_transformers_folder_with_the_perplexity_reported(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    trained(tmp_path, method="scratch", **SMALL)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    nats, count = 0.0, 0
    for document in CORPUS.test:
        ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(document.text)]])
        nats += model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        count += ids.shape[1] - 1
    metrics = Evaluator.open(tmp_path).evaluate(CORPUS.test, no_progress).metrics
    size = sum(len(document.text) for document in CORPUS.test)
    assert metrics.perplexity == pytest.approx(math.exp(nats / count), rel=1e-5)
    assert metrics.bits_per_byte == pytest.approx(nats / math.log(2) / size, rel=1e-5)


@pytest.mark.parametrize(
    "base", ["tiny-gpt2", "tiny-neox", "tiny-qwen", "tiny-mpnet", "tiny-roberta", "tiny-encoder"]
)
def test_fine_tuning_lowers_the_loss_and_leaves_the_base_alone(tmp_path, tiny, base):
    before = (tiny[base] / "model.safetensors").read_bytes()
    result = trained(tmp_path, base=tiny[base], method="finetune", epochs=3, learning_rate=3e-3)
    curve = result.history.curve
    assert curve[-1].dev_loss < curve[0].dev_loss
    assert Evaluator.open(tmp_path).evaluate(
        CORPUS.test, no_progress
    ).metrics.perplexity < math.exp(curve[0].dev_loss)
    assert (tiny[base] / "model.safetensors").read_bytes() == before


def test_a_masked_model_is_scored_as_by_transformers_with_every_seventh_token_hidden(tiny):
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    text = " ".join(WORDS * 2)
    tokenizer = AutoTokenizer.from_pretrained(tiny["tiny-bert"])
    model = AutoModelForMaskedLM.from_pretrained(tiny["tiny-bert"])
    ids, expected = torch.tensor(tokenizer.encode(text[:50])), 0.0
    for phase in range(7):
        hidden = torch.arange(1 + phase, len(ids) - 1, 7)
        logits = model(ids.index_fill(0, hidden, tokenizer.mask_token_id)[None]).logits[0]
        expected += logits.log_softmax(-1)[hidden, ids[hidden]].sum().item()
    metrics = Evaluator.open(tiny["tiny-bert"]).evaluate([Document(text[:50])], no_progress).metrics
    assert (metrics.tokens, metrics.logprob) == (len(ids) - 2, pytest.approx(expected, rel=1e-5))


@pytest.mark.parametrize("base", [None, "tiny-bert"])
def test_a_resumed_language_model_equals_an_uninterrupted_one(tmp_path, tiny, base):
    options = {"method": "finetune", "base": tiny[base]} if base else {"method": "lstm"}
    options |= {"epochs": 2, "batch_size": 8, "learning_rate": 3e-3}
    trained(tmp_path / "unbroken", **options)
    with pytest.raises(Interrupted):
        trained(tmp_path / "broken", supervisor=Keeper(tmp_path, save_at=5), **options)
    trained(tmp_path / "resumed", supervisor=Keeper(tmp_path), **options)
    weights = [load_file(tmp_path / run / "model.safetensors") for run in ("unbroken", "resumed")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_bleu_is_sacrebleus_for_the_greedy_outputs_of_transformers(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    pairs = [Document(f"{word} comes after the word before", word) for word in WORDS]
    corpus = replace(CORPUS, train=pairs * 4, dev=[], test=pairs)
    trained(tmp_path, corpus, method="scratch", **SMALL | {"epochs": 8, "batch_size": 8})
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    longest = 2 * max(len(tokenizer.encode(pair.text)) + 1 for pair in pairs)
    outputs = []
    for pair in pairs:
        ids = torch.tensor([tokenizer.encode(f"<|start|>{pair.input}<|separator|>")])
        written = model.generate(ids, do_sample=False, max_new_tokens=longest)[0, ids.shape[1] :]
        outputs.append(tokenizer.decode(written, skip_special_tokens=True))
    expected = sacrebleu.corpus_bleu(outputs, [[pair.text for pair in pairs]]).score
    evaluator = Evaluator.open(tmp_path)
    metrics = evaluator.with_bleu(
        evaluator.evaluate(pairs, no_progress).metrics, pairs, no_progress
    )
    assert 10 < expected < 100
    assert metrics.bleu == pytest.approx(expected)


def test_an_unknown_word_costs_its_spelling_in_bits_per_byte(tmp_path):
    corpus = replace(CORPUS, train=[Document("a b")])
    trained(tmp_path, corpus, method="ngram", tokens="word", smoothing="add_k", k=1, order=1)
    metrics = Evaluator.open(tmp_path).evaluate([Document("a éz")], no_progress).metrics
    # Three tokens were counted and five are in the vocabulary: a has 2/8, and <unk> 1/8.
    assert (metrics.unknown_tokens, metrics.perplexity) == (1, pytest.approx(32**0.5))
    assert metrics.bits_per_byte == pytest.approx((2 + 3 + 8 * 4) / 5)


def test_a_word_model_is_charged_for_the_whitespace_that_it_cannot_predict(tmp_path):
    corpus = replace(CORPUS, train=[Document("a b")])
    trained(tmp_path, corpus, method="ngram", tokens="word", smoothing="add_k", k=1, order=1)
    metrics = Evaluator.open(tmp_path).evaluate([Document("a b\na")], no_progress).metrics
    # Each word has 2/8. A space and a line break cost a bit each, and spelling the latter 16.
    assert metrics.bits_per_byte == pytest.approx((3 * 2 + 2 + 16) / 5)


def test_a_document_that_begins_with_the_start_token_gets_no_second_one(tmp_path):
    trained(tmp_path, method="ngram", order=2)
    evaluator = Evaluator.open(tmp_path)
    plain, started = (
        evaluator.evaluate([Document(text)], no_progress).metrics
        for text in ("the river", "<|start|>the river")
    )
    assert (started.tokens, started.logprob) == (plain.tokens, plain.logprob)


def test_bleu_of_a_script_without_spaces_counts_characters(tmp_path):
    pairs = [Document(f"{word}在河边的老磨坊", word) for word in "我你他她"]
    corpus = replace(CORPUS, train=pairs * 4, dev=[], test=pairs)
    trained(tmp_path, corpus, method="lstm", **SMALL | {"epochs": 30, "tokens": "byte"})
    evaluator = Evaluator.open(tmp_path)
    # Every output has one character wrong, so no whole "word" matches.
    tests = [Document(pair.text[:-1] + "房", pair.input) for pair in pairs]
    metrics = evaluator.with_bleu(LanguageMetrics(), tests, no_progress)
    assert metrics.bleu > 40 and "tok:char" in metrics.bleu_signature


def test_a_model_too_large_for_the_machine_is_refused_before_it_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 8 * 10**9)
    with pytest.raises(TrainingError, match="smaller model") as failure:
        trained(tmp_path, method="scratch", width=2048, layers=24)
    assert failure.value.code == "out_of_memory"
