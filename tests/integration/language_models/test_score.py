import csv
import math
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from tests.support.calls import ok, refusal
from tests.support.oracles import (
    CAUSAL,
    MASKED,
    approx,
    causal,
    masked,
    minicons_masked,
    tokens_read,
)
from tests.support.server import until

TEXTS = ["This is", "The cat sat on the zebra, hello world.", "a", "Yes  no\nmaybe not"]
LONG = " ".join(["the quick brown fox saw a zebra, and it was very good"] * 9)


def score(client, model, inputs, **options):
    body = {"model": model, "inputs": inputs, **options}
    return ok(client.post("/v1/score", json=body))["results"]


def column(rows, name="logprob"):
    return [row[name] for row in rows]


@pytest.mark.parametrize("model", CAUSAL)
def test_tokens_have_transformers_values_in_a_batch_of_mixed_lengths(client, tiny, model):
    oracle = causal(tiny[model])
    for text, result in zip(TEXTS, score(client, model, TEXTS), strict=True):
        ids = oracle.ids(text)
        rows = oracle.logprobs(oracle.start + ids)[:-1]
        chosen = rows[range(len(ids)), ids]
        tokens = result["tokens"]
        assert column(tokens, "id") == ids
        assert column(tokens) == approx(chosen.tolist(), abs=1e-4)
        assert column(tokens, "surprisal_bits") == approx(-chosen / math.log(2), abs=1e-3)
        assert column(tokens, "rank") == ((rows > chosen[:, None]).sum(1) + 1).tolist()
        entropy = -(rows.exp() * rows).sum(1) / math.log(2)
        assert column(tokens, "entropy_bits") == approx(entropy, abs=1e-3)
        assert result["perplexity"] == approx(math.exp(-chosen.mean()), rel=1e-4)
        assert column(result["words"], "word") == text.split()
        assert sum(column(result["words"])) == approx(result["logprob"])


def test_an_unscored_token_is_null_and_not_zero(client):
    one, two, empty = score(client, "tiny-gpt2", ["Hello", "Hello world", ""], bos=False)
    assert (one["logprob"], one["perplexity"], one["token_count"]) == (None, None, 0)
    assert column(one["tokens"]) == column(one["words"], "surprisal_bits") == [None]
    assert two["logprob"] == two["tokens"][1]["logprob"] < 0
    assert (empty["logprob"], empty["tokens"], empty["words"]) == (None, [], [])
    assert score(client, "tiny-gpt2", "Hello")[0]["logprob"] < 0


def test_split_characters_keep_their_bytes_and_the_callers_offsets(client, tiny):
    text = "上海 a😀b “the cat”"
    [result] = score(client, "tiny-gpt2", text)
    assert b"".join(bytes(token["bytes"]) for token in result["tokens"]) == text.encode()
    assert all(bytes(t["bytes"]) in text[t["start"] : t["end"]].encode() for t in result["tokens"])
    assert [text[word["start"] : word["end"]] for word in result["words"]] == text.split()
    spelt = map(causal(tiny["tiny-gpt2"]).ids, ["上海", " a😀b", " “the", " cat”"])
    assert column(result["words"], "token_count") == list(map(len, spelt))


@pytest.mark.parametrize("model", CAUSAL)
def test_a_context_is_read_but_not_scored(client, tiny, model):
    oracle, texts = causal(tiny[model]), [" cat sat", "re", " the" * 70]
    for context in ("the dog ran to the", ["the", "", "a cat"]):
        contexts = context if isinstance(context, list) else [context] * 3
        results = score(client, model, texts, context=context)
        for before, text, result in zip(contexts, texts, results, strict=True):
            expected = oracle.following(oracle.start + oracle.ids(before), oracle.ids(text)[:40])
            assert column(result["tokens"])[:40] == approx(expected, abs=1e-4)
        assert column(results, "windowed") == [False, False, True]


@pytest.mark.parametrize(("window", "stride"), [(64, 32), (64, 63), (64, 64), (16, 5), (8, 1)])
def test_windows_are_those_of_transformers_perplexity_guide(client, tiny, window, stride):
    oracle = causal(tiny["tiny-gpt2"])
    ids, expected = oracle.ids(LONG), [None]
    for start in range(0, len(ids), stride):
        seen = ids[start : start + window]
        rows = oracle.logprobs(seen)
        # Windows that do not overlap also predict the first token of the next.
        stop = min(len(ids), start + window + (stride == window))
        expected += [rows[at - start - 1, ids[at]].item() for at in range(len(expected), stop)]
    [result] = score(client, "tiny-gpt2", LONG, bos=False, window=window, stride=stride)
    assert result["windowed"] and column(result["tokens"]) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("model", ["tiny-gpt2", "tiny-bert"])
def test_a_long_text_is_refused_or_cut_on_request(client, model):
    error = refusal(
        client.post("/v1/score", json={"model": model, "inputs": LONG, "overflow": "error"})
    )
    assert error["code"] == "context_length_exceeded" and "64" in error["message"]
    text = "the " * 60 + "zebra zebra"
    [cut] = score(client, model, text, overflow="truncate")
    assert cut["truncated"] and not cut["windowed"] and len(cut["tokens"]) in (62, 63)
    assert column(cut["words"], "word") == ["the"] * 60
    ends = score(client, model, [LONG + " yes", LONG + " no"])
    assert ends[0]["logprob"] != ends[1]["logprob"]


def test_robertas_usable_length_leaves_out_its_two_unused_positions(client):
    fits, over = score(client, "tiny-roberta", [" the" * 62, " the" * 63], detail="totals")
    assert (fits["windowed"], over["windowed"], over["token_count"]) == (False, True, 63)


def test_spans_are_the_callers_own_regions(client):
    text, spans = "the cat sat on the mat", [[0, 7], [8, 8], [12, 22]]
    reply = ok(
        client.post("/v1/score", json={"model": "tiny-gpt2", "inputs": text, "spans": [spans]})
    )
    words = column(score(client, "tiny-gpt2", text)[0]["words"])
    regions = reply["results"][0]["words"]
    assert column(regions, "word") == ["the cat", "", "on the mat"]
    assert column(regions) == approx([sum(words[:2]), None, sum(words[3:])], abs=1e-4)
    assert column(reply["notices"], "code") == ["words_without_tokens"]


def test_the_space_correction_follows_its_formula_after_a_context_and_over_windows(client, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    spaces = [id_ for piece, id_ in oracle.tokenizer.get_vocab().items() if piece[0] == "Ġ"]
    before, word = oracle.start + oracle.ids("we saw a"), oracle.ids(" zebra")
    mass = oracle.logprobs(before + word)[:, spaces].logsumexp(1)
    expected = sum(oracle.following(before, word)) + mass[-1] - mass[len(before) - 1]
    [result] = score(client, "tiny-gpt2", " zebra", context="we saw a", space_correction=True)
    assert column(result["words"]) == approx([expected.item()], abs=1e-4)
    for count in (62, 63, 64, 65, 128):
        [long] = score(client, "tiny-gpt2", " the" * count, space_correction=True, stride=64)
        assert None not in column(long["words"]) and max(column(long["words"])) < 0


@pytest.mark.parametrize("correction", [False, True])
def test_words_agree_with_minicons(client, tiny, correction):
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer(str(tiny["tiny-gpt2"]))
    texts = ["The cat saw a zebra, and it wasn't good.", "Hello world"]
    expected = scorer.word_score_tokenized(
        texts, str.split, bos_token=True, surprisal=True, base_two=True, bow_correction=correction
    )
    results = score(client, "tiny-gpt2", texts, space_correction=correction)
    for words, result in zip(expected, results, strict=True):
        found = [(word["word"], word["surprisal_bits"]) for word in result["words"]]
        assert found == [(word, approx(bits, abs=1e-3)) for word, bits in words]


@pytest.mark.parametrize(
    ("masking", "metric"), [("token", "original"), ("within_word", "within_word_l2r")]
)
@pytest.mark.parametrize("model", MASKED)
def test_pseudo_log_likelihood_agrees_with_minicons(client, tiny, model, masking, metric):
    scorer = minicons_masked(tiny[model])
    texts = ["The cat saw a zebra, jumping.", "hello"]
    expected = scorer.token_score(texts, PLL_metric=metric)
    for tokens, result in zip(expected, score(client, model, texts, masking=masking), strict=True):
        assert column(result["tokens"]) == approx([value for _, value in tokens], abs=1e-3)


def test_a_masked_model_sees_the_text_around_each_token_of_a_long_one(client, tiny):
    oracle = masked(tiny["tiny-bert"])
    ids, marks = oracle.ids(LONG), oracle.tokenizer
    [result] = score(client, "tiny-bert", LONG, stride=1)
    for at, start in ((3, 0), (70, 40), (len(ids) - 1, len(ids) - 62)):
        seen = [marks.cls_token_id, *ids[start : start + 62], marks.sep_token_id]
        seen[1 + at - start] = marks.mask_token_id
        expected = oracle.logprobs(seen)[1 + at - start, ids[at]]
        assert result["tokens"][at]["logprob"] == approx(expected, abs=1e-4)


def test_a_reply_can_be_cited(client):
    reply = ok(client.post("/v1/score", json={"model": "tiny-bert", "inputs": "a 上"}))
    assert (reply["method"], reply["options"]["window"]) == ("pseudo_log_likelihood", 64)
    assert reply["headwater_version"] and column(reply["notices"], "code") == ["unknown_tokens"]


def test_a_short_request_is_answered_in_the_middle_of_a_long_one(client):
    score(client, "tiny-gpt2", "the")
    before = tokens_read(client)
    with ThreadPoolExecutor(1) as thread:
        long = thread.submit(score, client, "tiny-gpt2", " the" * 4000, stride=1, detail="totals")
        until(lambda: tokens_read(client) > before, pause=0.01)
        score(client, "tiny-gpt2", "the cat")
        meanwhile = tokens_read(client)
        assert long.result()[0]["token_count"] == 4000
    assert meanwhile < tokens_read(client)


def test_a_reply_that_is_written_in_slices_is_whole(client):
    text = " the cat" * 2100
    [result] = score(client, "tiny-gpt2", text, stride=64)
    assert "".join(column(result["tokens"], "token")) == text
    assert column(result["words"], "word") == text.split()


def test_a_reply_too_large_is_refused_before_any_work(client):
    before = tokens_read(client)
    body = {"model": "tiny-gpt2", "inputs": "😀" * 200_000}
    assert '"words"' in refusal(client.post("/v1/score", json=body), 413)["message"]
    assert tokens_read(client) == before


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"model": "tiny-sentiment"}, "model"),
        ({"stride": 65}, "stride"),
        ({"window": 65}, "window"),
        ({"masking": "within_word"}, "masking"),
        ({"model": "tiny-bert", "space_correction": True}, "space_correction"),
        ({"model": "tiny-bert", "window": 2}, "inputs"),
        ({"context": ["a", "b"]}, "context"),
        ({"spans": [[[2, 1]]]}, "spans"),
        ({"spans": [[[0, 9]]]}, "spans"),
        ({"inputs": [{"text": "a", "text_pair": "b"}]}, "inputs"),
    ],
)
def test_bad_requests_name_their_field(client, body, param):
    body = {"model": "tiny-gpt2", "inputs": "a cat"} | body
    assert refusal(client.post("/v1/score", json=body))["param"] == param


def published(shared, name):
    with (shared / "data/text/surprisal" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.pretrained
def test_gpt2_has_its_published_surprisals(client, shared):
    for sentence, rows in groupby(
        published(shared, "gpt2_tokens.csv"), lambda row: row["sentence"]
    ):
        [result] = score(client, "gpt2", sentence, bos=False)
        for row, token in zip(rows, result["tokens"], strict=True):
            assert token["token"].strip() == row["token"]
            for ours, theirs in (("logprob", "logprob_nats"), ("surprisal_bits",) * 2):
                assert token[ours] == (
                    approx(float(row[theirs]), abs=1e-3) if row[theirs] else None
                )


@pytest.mark.pretrained
@pytest.mark.slow
def test_distilgpt2_and_bert_have_their_published_totals(start_server, shared):
    server = start_server("--no-worker", "--model=distilgpt2=distilbert/distilgpt2")
    with server.client() as client:
        for row in published(shared, "sentence_totals.csv"):
            model = row["model"].removesuffix("-base-uncased")
            [result] = score(client, model, row["sentence"], bos=False)
            assert -result["logprob"] == approx(float(row["total_surprisal_nats"]), abs=1e-3)


@pytest.mark.pretrained
@pytest.mark.slow
def test_a_sample_of_wikitext_has_transformers_values_through_chunks_and_windows(client, shared):
    text = (shared / "data/text/wikitext2-valid.txt").read_text(encoding="utf-8")[:6000]
    oracle = causal("openai-community/gpt2")
    ids = oracle.ids(text)
    expected = oracle.following(ids[:1], ids[1:1025]) + oracle.following([ids[1024]], ids[1025:])
    [result] = score(client, "gpt2", text, bos=False, stride=1024)
    assert column(result["tokens"]) == approx([None, *expected], abs=1e-3)
