"""The model cache and the loader, over a real store."""

import asyncio
import json
import shutil
import weakref

import pytest
import torch

from headwater.classifiers.classify import classify
from headwater.engine.cache import ModelCache
from headwater.engine.loaded import LoadedModel
from headwater.engine.runtime import Runtime
from headwater.errors import ModelUnavailableError
from headwater.kinds import KINDS
from headwater.language_models.next_token import next_token
from headwater.schemas.classify import ClassifyRequest
from headwater.schemas.next_token import NextTokenRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater_models.classifier.description import PROBE, BaseVersion, Description
from headwater_models.classifier.inference.head import Dense, Head
from headwater_models.transformer.hardware import precisions_to_try
from headwater_models.transformer.sample_texts import PROBE as TEXTS


@pytest.fixture
def serve(tmp_path):
    """Runs `scenario(runtime)` with these settings."""

    def serve(scenario, **settings):
        async def main():
            chosen = Settings(data_dir=tmp_path / "data", device="cpu", **settings)
            runtime = Runtime(chosen, Storage(chosen), KINDS)
            try:
                await asyncio.wait_for(scenario(runtime), 120)
            finally:
                await runtime.close()
                runtime.storage.close()

        asyncio.run(main())

    return serve


async def eventually(condition):
    while not condition():
        await asyncio.sleep(0.01)


def ask(runtime, model, inputs="a good film", **options):
    return classify(runtime, ClassifyRequest(model=model, inputs=inputs, **options))


def publish_head(runtime, name, encoder, folder, weight, **options):
    folder.mkdir()
    base = BaseVersion(name="base", version=1, source=str(encoder))
    Description(task="single_label", labels=("a", "b"), encoder=base, **options).write(folder)
    Head((Dense(weight, torch.zeros(2)),), normalize=False).write(folder)
    (folder / PROBE).parent.mkdir(parents=True)
    (folder / PROBE).write_text(json.dumps([[text, None] for text in TEXTS[:20]]))
    runtime.storage.registry.publish(name, "classifier", folder, {}, promote=True)


def test_the_least_recently_used_model_goes_first_and_takes_its_heads_with_it():
    async def scenario():
        cache = ModelCache(budget=100)

        async def use(key, nbytes=40, base=None):
            await cache.get(key, lambda: asyncio.sleep(0, LoadedModel(None, nbytes, base=base)))

        def held():
            return [key for key in ("encoder", "head", "b", "c", "d", "huge") if cache.peek(key)]

        await use("encoder")
        await use("head", 1, base="encoder")
        await use("b")
        await use("head")
        await use("c")
        assert held() == ["encoder", "head", "c"]
        await use("d")
        assert held() == ["c", "d"]
        await use("huge", 500)
        assert held() == ["huge"]

    asyncio.run(scenario())


def test_callers_share_one_load_which_outlives_the_first_of_them():
    async def scenario():
        cache, loads = ModelCache(100), []

        async def load():
            loads.append(LoadedModel(None, 1))
            return await asyncio.sleep(0.01, loads[-1])

        first, second = (asyncio.create_task(cache.get("key", load)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        assert [await second] == loads

    asyncio.run(scenario())


def test_a_new_live_version_is_warmed_and_served_with_no_failed_request(serve, tiny):
    async def scenario(runtime):
        def publish(model):
            registry = runtime.storage.registry
            return registry.publish("mood", "classifier", tiny[model], {}, promote=True)

        first = publish("tiny-sentiment")
        await runtime.start()
        await eventually(lambda: runtime.ready)
        assert runtime.loaded(first)

        publishing = asyncio.create_task(asyncio.to_thread(publish, "tiny-multilabel"))
        while (reply := await ask(runtime, "mood")).version == 1:
            assert set(reply.results[0].probs) == {"NEGATIVE", "POSITIVE"}
        assert set(reply.results[0].probs) == {"joy", "anger", "fear"}
        await publishing
        third = await asyncio.to_thread(publish, "tiny-sentiment")
        await eventually(lambda: runtime.loaded(third))
        assert (await ask(runtime, "mood@2")).version == 2

    serve(scenario)


def test_an_evicted_model_leaves_memory_and_comes_back_when_asked(serve, tiny):
    async def scenario(runtime):
        request = NextTokenRequest(model="m0", prompt="the cat sat on the")
        before = await next_token(runtime, request)
        network = weakref.ref((await runtime.model("m0")).transformer.network)
        for name in names[1:]:
            await runtime.model(name)
        assert runtime.stats().model_bytes <= 2**20
        assert network() is None
        assert ((await next_token(runtime, request)).logprobs == before.logprobs).all()

    names = [f"m{at}" for at in range(4)]
    folders = [tiny[name] for name in ("tiny-gpt2", "tiny-llama", "tiny-roberta", "tiny-neox")]
    flags = [f"{name}={folder}" for name, folder in zip(names, folders, strict=True)]
    serve(scenario, model=flags, memory_budget_mb=1)


@pytest.mark.parametrize(
    ("file", "content"),
    [("model.safetensors", b"not tensors"), ("config.json", b"{"), ("tokenizer.json", b"[]")],
)
def test_a_damaged_model_is_refused_alone_and_by_name(serve, tiny, tmp_path, file, content):
    broken = shutil.copytree(tiny["tiny-sentiment"], tmp_path / "broken")
    (broken / file).write_bytes(content)

    async def scenario(runtime):
        await runtime.start()
        await eventually(lambda: runtime.ready)
        assert list(runtime.failures) == ["broken"]
        with pytest.raises(ModelUnavailableError, match="broken@1"):
            await ask(runtime, "broken")
        assert (await ask(runtime, "sound")).results[0].label

        if file == "model.safetensors":
            return  # its hash is the model's revision, so new weights need a restart
        shutil.copy(tiny["tiny-sentiment"] / file, broken / file)
        assert (await ask(runtime, "broken")).results[0].label
        assert not runtime.failures

    serve(scenario, model=[f"broken={broken}", f"sound={tiny['tiny-sentiment']}"])


def test_frozen_heads_share_one_encoder_tokenizer_and_batch(serve, tiny, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    encoder, names = tiny["tiny-encoder"], ["h0", "h1", "h2"]
    weights = torch.randn(3, 2, 32, generator=torch.Generator().manual_seed(0))
    tokens = AutoTokenizer.from_pretrained(encoder)("a good film", return_tensors="pt")
    vector = AutoModel.from_pretrained(encoder)(**tokens).last_hidden_state[0].mean(0)

    async def scenario(runtime):
        for name, weight in zip(names, weights, strict=True):
            publish_head(runtime, name, encoder, tmp_path / name, weight)
        models = [await runtime.model(name) for name in names]
        assert len({(id(one.transformer.network), id(one.tokenizer)) for one in models}) == 1

        replies = await asyncio.gather(*(ask(runtime, name) for name in names))
        assert runtime.stats().batches == 1
        for reply, expected in zip(replies, (weights @ vector).softmax(-1).tolist(), strict=True):
            assert list(reply.results[0].probs.values()) == pytest.approx(expected, abs=1e-5)

    serve(scenario, precision="fp32")


def test_a_head_that_fails_the_precision_check_is_raised_alone_and_says_so(serve, tiny, tmp_path):
    if "int8" not in precisions_to_try("int8", "cpu"):
        pytest.skip("this CPU has no int8 kernel")
    encoder = tiny["tiny-encoder"]

    async def scenario(runtime):
        # A steep boundary through the dev rows' own vectors, which any rounding will cross.
        model = (await runtime.model("base", exact=True)).transformer
        rows = [text.windows[0] for text in model.tokenizer.encode_windows(TEXTS[:20], "truncate")]
        vectors = torch.stack(
            [h.mean(0) for h in model.network.hidden([r.segment() for r in rows])]
        )
        across = torch.linalg.svd(vectors).Vh[-1]
        touchy, calm = (torch.stack([across, -across]) * gain for gain in (1000, 0.01))
        publish_head(runtime, "touchy", encoder, tmp_path / "touchy", touchy)
        publish_head(runtime, "calm", encoder, tmp_path / "calm", calm)

        reply = await ask(runtime, "calm")
        assert (reply.precision, reply.notices) == ("int8", [])
        reply = await ask(runtime, "touchy")
        assert reply.precision == "fp32"
        assert [notice.code for notice in reply.notices] == ["precision_raised"]
        probe = (await runtime.model("touchy")).loaded.probes[0]
        assert (probe.precision, probe.rows, probe.passed) == ("int8", 20, False)
        assert (await runtime.model("calm", exact=True)).loaded.precision == "fp32"

    serve(scenario, precision="int8", model=[f"base={encoder}"])


def test_a_head_abstains_below_its_threshold_and_windows_by_default(serve, tiny, tmp_path):
    async def scenario(runtime):
        options = {"abstain_below": 0.6, "max_tokens": 12}
        undecided = torch.zeros(2, 32)
        publish_head(runtime, "shy", tiny["tiny-encoder"], tmp_path / "shy", undecided, **options)
        reply = await ask(runtime, "shy", "good " * 25)
        [result] = reply.model_dump()["results"]
        assert (result["label"], result["prob"], result["windows"]) == (None, 0.5, 3)
        assert [notice.code for notice in reply.notices] == ["windowed"]

    serve(scenario, precision="fp32")


def test_deleted_versions_leave_memory(serve, tiny):
    async def scenario(runtime):
        registry = runtime.storage.registry
        for _ in range(3):
            registry.publish("mood", "classifier", tiny["tiny-sentiment"], {}, promote=True)
        await runtime.start()
        for version in (1, 2, 3):
            await ask(runtime, f"mood@{version}")
        assert runtime.stats().models == 3
        await asyncio.to_thread(registry.delete, "mood", 1, force=False)
        await eventually(lambda: runtime.stats().models == 2)
        await asyncio.to_thread(registry.delete, "mood", None, force=True)
        await eventually(lambda: runtime.stats().model_bytes == 0)

    serve(scenario)
