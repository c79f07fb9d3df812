import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
import torch

from tests.support.calls import ok, refusal
from tests.support.lm_eval import INSTALL, LM_EVAL, lambada
from tests.support.oracles import CAUSAL, approx, causal, tokens_read
from tests.support.server import until

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # what openai says of this route

PROMPT = "Hello world, once upon a time"
ENDLESS = {"0": -100}  # the tiny models' end token


@pytest.fixture(scope="module")
def complete(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
        yield lambda **options: client.completions.create(
            **{"model": "tiny-gpt2", "prompt": PROMPT} | options
        )


@pytest.mark.parametrize("model", CAUSAL)
def test_greedy_text_is_that_of_transformers(complete, tiny, model):
    oracle = causal(tiny[model])
    ids = oracle.ids(PROMPT)
    whole = oracle.model.generate(torch.tensor([ids]), max_new_tokens=40, do_sample=False)
    new = whole[0, len(ids) :].tolist()
    reply = complete(model=model, temperature=0, max_tokens=40, logprobs=0)
    [choice] = reply.choices
    assert choice.text == oracle.tokenizer.decode(new, skip_special_tokens=True)
    assert choice.logprobs.token_logprobs == approx(oracle.following(ids, new), abs=1e-3)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(ids), len(new))


def test_defaults_are_sixteen_sampled_tokens_and_headers_name_the_model(client):
    body = {"model": "tiny-gpt2", "prompt": None, "stop": None, "logit_bias": ENDLESS, "trace": "a"}
    response = client.post("/v1/completions", json=body, headers={"Authorization": "Bearer"})
    reply = ok(response)
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        16,
        "length",
    )
    assert (response.headers["x-headwater-version"], reply["object"]) == ("1", "text_completion")
    assert "trace" in reply["notices"][0]["message"]
    assert ok(client.post("/v1/completions", json=body))["choices"] != reply["choices"]


def test_prompts_come_in_four_forms_and_choices_are_numbered_by_prompt(complete, tiny):
    oracle, texts = causal(tiny["tiny-gpt2"]), [PROMPT, "a “cat”"]
    options = {"n": 3, "seed": 7, "echo": True, "max_tokens": 5}
    both = complete(prompt=texts, **options).choices
    assert [choice.index for choice in both] == list(range(6))
    assert len({choice.text for choice in both}) == 6
    found = [choice.text for choice in both]
    assert [
        c.text for c in complete(prompt=list(map(oracle.ids, texts)), **options).choices
    ] == found
    assert [c.text for c in complete(prompt=texts[1], **options).choices] == found[3:]
    assert [c.text for c in complete(prompt=oracle.ids(PROMPT), **options).choices] == found[:3]


@pytest.mark.parametrize("model", CAUSAL)
def test_a_seed_gives_the_same_text_whatever_shares_its_steps(complete, model):
    def text(seed):
        options = {"prompt": "very " * seed + "good", "max_tokens": 20 + seed, "top_p": 0.9}
        return complete(model=model, seed=seed, **options).choices[0].text

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(text, range(6))) == list(map(text, range(6)))


def test_generations_share_their_steps(client, complete):
    def batches():
        lines = client.get("/metrics").text.splitlines()
        return next(float(x.split()[1]) for x in lines if "batch_tokens_count" in x)

    before = batches()
    complete(prompt=list("abcdefgh"), max_tokens=50, logit_bias=ENDLESS)
    assert batches() - before < 60


def test_echoed_logprobs_are_the_models_own_whatever_the_sampling(complete, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    text = "a “cat” 😀"
    ids = oracle.ids(text)
    options = {"echo": True, "logprobs": 5, "temperature": 0.1, "top_p": 0.01, "max_tokens": 1}
    [choice] = complete(prompt=[ids], logit_bias={"70": 100}, **options).choices
    logprobs, rows = choice.logprobs, oracle.logprobs(ids)
    expected = oracle.following(ids[:1], [*ids[1:], 70])
    assert logprobs.token_logprobs == approx([None, *expected], abs=1e-4)
    assert logprobs.top_logprobs[0] is None and choice.text[:-1] == text
    entries = zip(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs, strict=True)
    for (token, logprob, top), row in zip(list(entries)[1:], rows, strict=True):
        assert top[token] == logprob
        assert sorted(top.values())[-5:] == approx(row.topk(5).values.flip(0), abs=1e-4)
    assert logprobs.text_offset == [0, 1, 2, 2, 2, 3, 4, 6, 6, 6, 7, 8, 8, 8, 8, 9]


def test_echo_with_no_new_tokens_only_scores(complete, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    ids = oracle.ids(PROMPT)
    [choice] = complete(echo=True, max_tokens=0, logprobs=1, extra_body={"bos": True}).choices
    assert (choice.text, "".join(choice.logprobs.tokens)) == (PROMPT, PROMPT)
    assert choice.logprobs.token_logprobs == approx(oracle.following(oracle.start, ids), abs=1e-4)


def test_the_end_token_has_an_entry_but_no_text(complete):
    ids = list(range(1, 65))  # the whole context: the new token need not be read
    reply = complete(prompt=[ids], echo=True, logprobs=1, max_tokens=1, logit_bias={"0": 100})
    [choice] = reply.choices
    assert (len(choice.logprobs.token_logprobs), choice.finish_reason) == (65, "stop")
    assert choice.logprobs.tokens[-1] == "<|endoftext|>" and "endoftext" not in choice.text


@pytest.mark.parametrize("seed", range(4))
def test_a_stream_adds_up_to_the_whole_reply_and_stops_are_left_out(complete, seed):
    options = {"seed": seed, "max_tokens": 40, "logit_bias": ENDLESS, "logprobs": 2}
    free = complete(**options).choices[0].text
    stop = free[25:33]
    options["stop"] = ["", "never", "at all", "not once", "no, never", stop]
    whole = complete(**options)
    [choice] = whole.choices
    assert (choice.text, choice.finish_reason) == (free[: free.index(stop)], "stop")
    *chunks, last = complete(**options, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text
    assert [
        t for chunk in chunks for t in chunk.choices[0].logprobs.tokens
    ] == choice.logprobs.tokens
    assert [chunk.choices[0].finish_reason for chunk in chunks][-2:] == [None, "stop"]
    assert (last.choices, last.usage) == ([], whole.usage)


def test_a_stream_is_server_sent_events(client):
    response = client.post("/v1/completions", json={"model": "tiny-gpt2", "stream": True, "n": 2})
    *events, done, rest = response.text.split("\n\n")
    assert response.headers["content-type"].startswith("text/event-stream")
    assert (done, rest) == ("data: [DONE]", "")
    choices = [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]
    assert sorted(choice["index"] for choice in choices if choice["finish_reason"]) == [0, 1]


def test_penalties_follow_openais_formula(complete, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    ids, new = oracle.ids(PROMPT), []
    for _ in range(20):
        row = oracle.logprobs(ids + new)[-1]
        counts = torch.bincount(torch.tensor(new, dtype=torch.long), minlength=len(row))
        row[0] -= 100
        new.append(int((row - 0.3 * counts + 0.8 * (counts > 0)).argmax()))
    options = {"frequency_penalty": 0.3, "presence_penalty": -0.8, "logit_bias": ENDLESS}
    [choice] = complete(temperature=0, max_tokens=20, **options).choices
    assert choice.text == oracle.tokenizer.decode(new)


@pytest.mark.parametrize("stream", [True, False])
def test_the_work_stops_when_the_client_leaves(server, client, stream):
    body = {"model": "tiny-opt", "prompt": ["a"] * 64, "n": 128, "max_tokens": 60}
    body |= {"logit_bias": ENDLESS, "stream": stream}
    ok(client.post("/v1/completions", json={"model": "tiny-opt"}))
    before = tokens_read(client)
    with server.client(timeout=60 if stream else 0.5) as leaver:
        if stream:
            with leaver.stream("POST", "/v1/completions", json=body) as response:
                next(response.iter_lines())
        else:
            with pytest.raises(httpx.ReadTimeout):
                leaver.post("/v1/completions", json=body)

    def resting():
        count = tokens_read(client)
        time.sleep(0.4)
        return tokens_read(client) == count

    until(resting, 10)
    assert 0 < tokens_read(client) - before < 64 * 128 * 60 / 10
    # Its share of the KV cache budget is free again.
    assert (
        len(ok(client.post("/v1/completions", json={"model": "tiny-opt", "n": 32}))["choices"])
        == 32
    )


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"suffix": "x"}, "suffix"),
        ({"best_of": 3}, "best_of"),
        ({"min_p": 0.1}, "min_p"),
        ({"repetition_penalty": 1.2}, "repetition_penalty"),
        ({"max_new_tokens": 5}, "max_new_tokens"),
        ({"stop_token_ids": [13]}, "stop_token_ids"),
        ({"ignore_eos": True}, "ignore_eos"),
        ({"do_sample": False}, "do_sample"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"temprature": 0}, "temprature"),
        ({"prompt": [[1, 99999]]}, "prompt"),
        ({"logit_bias": {"99999": 1}}, "logit_bias"),
        ({"prompt": "a", "max_tokens": 65}, "max_tokens"),
        ({"prompt": " the" * 65}, "prompt"),
        ({"prompt": ["a"] * 100, "n": 128}, "prompt"),
        ({"model": "tiny-bert"}, "model"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(client, body, param):
    body = {"model": "tiny-gpt2", "stream": True} | body
    assert refusal(client.post("/v1/completions", json=body))["param"] == param


def test_another_servers_option_is_accepted_at_the_value_that_turns_it_off(complete):
    off = {"min_p": 0, "repetition_penalty": 1.0, "stop_token_ids": [], "do_sample": False}
    off |= {"ignore_eos": False, "metadata": {"run": "a"}, "store": False}
    assert complete(temperature=0, extra_body=off).choices == complete(temperature=0).choices


def test_token_ids_get_a_start_token_only_on_request(complete, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    ids, options = oracle.ids(PROMPT), {"echo": True, "max_tokens": 0, "logprobs": 0}
    [started] = complete(prompt=ids, extra_body={"bos": True}, **options).choices
    assert started.logprobs.token_logprobs == approx(oracle.following(oracle.start, ids), abs=1e-4)
    assert complete(prompt=[0, 0, *ids], **options).usage.prompt_tokens == 2 + len(ids)


def test_a_long_prompt_keeps_its_end_on_request(complete):
    reply = complete(prompt=" the" * 80, max_tokens=5, extra_body={"overflow": "truncate"})
    assert reply.usage.prompt_tokens == 60 and reply.notices[0]["code"] == "truncated"


@pytest.mark.pretrained
@pytest.mark.slow
def test_lm_eval_gets_transformers_scores_on_a_sample_of_lambada(server, shared, tmp_path):
    if not LM_EVAL.exists():
        pytest.skip(f"needs lm-eval: {INSTALL}")
    metrics, samples = lambada(server.url, shared / "data/text/lambada.jsonl", tmp_path, limit=12)
    oracle, logprobs, hits = causal("openai-community/gpt2"), [], []
    for sample in samples:
        context, _, word = sample["doc"]["text"].rpartition(" ")
        before, ids = oracle.ids(context), oracle.ids(f" {word}")
        rows = oracle.logprobs(before + ids)[len(before) - 1 : -1]
        logprobs.append(rows[range(len(ids)), ids].sum().item())
        hits.append(rows.argmax(1).tolist() == ids)
    assert [sample["perplexity"] for sample in samples] == approx(logprobs, abs=1e-3)
    assert [sample["acc"] for sample in samples] == hits
    assert 0 < metrics["acc,none"] == approx(sum(hits) / 12)
