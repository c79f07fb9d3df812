"""Each back end against transformers, which reads every sequence alone and unpadded."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from headwater_models.transformer.architectures import FAMILIES
from headwater_models.transformer.fallback import TransformersNetwork
from headwater_models.transformer.forward import PackedNetwork
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from tests.support.checkpoints import CONTEXT, WORDS, save_checkpoint

LINEAR_ROPE = {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}
YARN_ROPE = LINEAR_ROPE | {"rope_type": "yarn", "original_max_position_embeddings": CONTEXT // 4}
LLAMA3_ROPE = YARN_ROPE | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
MODERNBERT_BIASED = dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias"], True) | {
    "classifier_bias": True,
    "decoder_bias": False,
    "tie_word_embeddings": False,
    "hidden_activation": "silu",
    "classifier_activation": "relu",
    "local_attention": 5,
    "layer_types": ["sliding_attention", "full_attention"],
}
NEOX_SERIAL = {"use_parallel_residual": False, "attention_bias": False, "rotary_pct": 1.0}
OWN, OTHER = PackedNetwork, TransformersNetwork
ENCODERS = {
    "bert": ("bert", {}, OWN),
    "bert-untied-relu": ("bert", {"tie_word_embeddings": False, "hidden_act": "relu"}, OWN),
    "distilbert": ("distilbert", {"sinusoidal_pos_embds": True}, OWN),
    "roberta": ("roberta", {"hidden_act": "gelu_new"}, OWN),
    "xlm-roberta": ("xlm-roberta", {}, OWN),
    "camembert": ("camembert", {}, OWN),
    "bert-mish": ("bert", {"hidden_act": "mish"}, OTHER),
    "modernbert": ("modernbert", {}, OWN),
    "modernbert-biased": ("modernbert", MODERNBERT_BIASED, OWN),
    "mpnet": ("mpnet", {}, OWN),
    "mpnet-more-buckets": ("mpnet", {"relative_attention_num_buckets": 40}, OTHER),
}
DECODERS = {
    "gpt2": ("gpt2", {}, OWN),
    "llama": ("llama", {}, OWN),
    "llama-biased-tied": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
        OWN,
    ),
    "gpt2-layer-scaled": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, OTHER),
    "gpt2-unscaled": ("gpt2", {"scale_attn_weights": False}, OTHER),
    "llama-stretched": ("llama", {"rope_parameters": LINEAR_ROPE}, OWN),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE}, OWN),
    "llama-dynamic": ("llama", {"rope_parameters": LINEAR_ROPE | {"rope_type": "dynamic"}}, OTHER),
    "llama-sliding": ("llama", {"sliding_window": 8}, OTHER),
    "bert-decoder": ("bert", {"is_decoder": True}, OTHER),
    "neox": ("gpt_neox", {"rotary_pct": 0.5}, OWN),
    "neox-serial-tied": ("gpt_neox", NEOX_SERIAL | {"tie_word_embeddings": True}, OWN),
    "qwen2": ("qwen2", {"tie_word_embeddings": True, "sliding_window": 8}, OWN),
    "qwen2-sliding": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
        OTHER,
    ),
    "qwen3": ("qwen3", {}, OWN),
    "qwen3-biased-yarn": ("qwen3", {"attention_bias": True, "rope_parameters": YARN_ROPE}, OWN),
    "opt": ("opt", {}, OTHER),
}
CASES = ENCODERS | DECODERS


def sequence(length, seed=0):
    ids = random.Random(seed * 100 + length).choices(range(4, len(WORDS)), k=length)
    return [0, *ids[2:], 2][-length:]


MIXED = [sequence(length, seed) for seed, length in enumerate([7, 3, CONTEXT, 7, 1, 20, 3])]


def assert_near(found, expected, tolerance):
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    built = {}

    def build(name):
        if name not in built:
            architecture, options, back_end = CASES[name]
            folder = tmp_path_factory.mktemp(name)
            kind = "causal_lm" if name in DECODERS else "masked_lm"
            oracle = save_checkpoint(folder, architecture, kind, **options)
            built[name] = load_transformer(folder).network, oracle
            assert isinstance(built[name][0], back_end)
        return built[name]

    return build


@pytest.mark.parametrize("name", CASES)
def test_log_probabilities_match_alone_and_in_a_mixed_batch(build, name):
    network, oracle = build(name)
    together = network.hidden([Segment(ids) for ids in MIXED])
    for ids, batched in zip(MIXED, together, strict=True):
        expected = oracle(torch.tensor([ids])).logits[0].log_softmax(-1)
        for states in (batched, *network.hidden([Segment(ids)])):
            assert_near(network.logits(states).log_softmax(-1), expected, 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_attention_and_every_layers_states_match(build, name):
    network, oracle = build(name)
    ids = sequence(37)
    expected = oracle(torch.tensor([ids]), output_attentions=True, output_hidden_states=True)
    for traced, maps in zip(network.trace(Segment(ids)), expected.attentions, strict=True):
        assert_near(traced.attention(), maps[0], 1e-5)
        assert_near(traced.attention([2, 0]), maps[0, [2, 0]], 1e-5)
    for layer, states in enumerate(expected.hidden_states[:-1]):
        [_, found] = network.hidden([Segment(MIXED[0]), Segment(ids, rows=[5, -1])], layer)
        assert_near(found, states[0, [5, -1]], 1e-4)
    assert network.geometry.context == CONTEXT
    assert network.geometry.causal == (name in DECODERS)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [(name, {}) for name in [*FAMILIES, "bart"]] + [("modernbert", {"classifier_pooling": "mean"})],
)
def test_class_probabilities_match_alone_and_in_a_mixed_batch(tmp_path, architecture, options):
    oracle = save_checkpoint(tmp_path, architecture, "classifier", num_labels=3, **options)
    network = load_transformer(tmp_path).network
    batch = [*MIXED, [0, 9, 1, 9, 2, 1]]  # the last has the padding token typed into it
    segments = [Segment(ids) for ids in batch]
    expected = torch.cat(
        [oracle(torch.tensor([ids]), torch.ones(1, len(ids)).long()).logits for ids in batch]
        if architecture == "bart"
        else [oracle(torch.tensor([ids])).logits for ids in batch]
    ).softmax(-1)
    assert_near(network.class_logits(segments).softmax(-1), expected, 1e-5)
    assert_near(network.class_logits(segments[:1]).softmax(-1), expected[:1], 1e-5)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [(name, {}) for name in FAMILIES] + [("bert", {"hidden_act": "mish"})],
)
def test_each_tokens_class_logits_match(tmp_path, architecture, options):
    oracle = save_checkpoint(tmp_path, architecture, "tagger", num_labels=3, **options)
    network = load_transformer(tmp_path, kind="tagger").network
    for ids, found in zip(MIXED, network.token_logits(list(map(Segment, MIXED))), strict=True):
        assert_near(found, oracle(torch.tensor([ids])).logits[0], 1e-4)


@pytest.mark.parametrize("architecture", ["modernbert", "mpnet"])
def test_texts_far_past_the_window_and_the_last_bucket_match(tmp_path, architecture):
    oracle = save_checkpoint(tmp_path, architecture, "encoder", max_position_embeddings=330)
    network = load_transformer(tmp_path).network
    texts = [sequence(length, seed) for seed, length in enumerate([300, 97, 300, 96, 96])]
    for rows in (None, [0], [90, 3], range(-1, -97, -1), [5] * 100):
        found = network.hidden([Segment(ids, rows=rows) for ids in texts])
        for ids, states in zip(texts, found, strict=True):
            whole = oracle(torch.tensor([ids])).last_hidden_state[0]
            assert_near(states, whole if rows is None else whole[list(rows)], 1e-4)


def test_traced_queries_and_keys_are_those_of_transformers(build):
    from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

    (network, oracle), ids = build("qwen3"), torch.tensor([sequence(9)])
    layer, x = oracle.model.layers[0], oracle.model.embed_tokens(ids)
    own, x = layer.self_attn, layer.input_layernorm(x)
    q = own.q_norm(own.q_proj(x).view(1, 9, -1, 12)).transpose(1, 2)
    k = own.k_norm(own.k_proj(x).view(1, 9, -1, 12)).transpose(1, 2)
    q, k = apply_rotary_pos_emb(q, k, *oracle.model.rotary_emb(x, torch.arange(9)[None]))
    traced = next(network.trace(Segment(ids[0].tolist())))
    assert_near(traced.queries, q[0], 1e-4)
    assert_near(traced.keys, k[0].expand(4, -1, -1), 1e-4)


@pytest.mark.parametrize("name", ["modernbert", "neox", "opt"])
def test_several_threads_may_run_one_network(build, name):
    network, _ = build(name)

    def run(ids):
        maps = next(network.trace(Segment(ids))).attention()
        return network.logits(*network.hidden([Segment(ids)])), maps

    with ThreadPoolExecutor(4) as threads:
        assert_near(list(threads.map(run, MIXED * 3)), [run(ids) for ids in MIXED] * 3, 1e-5)


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_passes_that_pause_after_each_layer_can_be_interleaved(build, name):
    network, oracle = build(name)
    passes = [network.hidden_by_layer([Segment(ids)]) for ids in MIXED]
    *paused, results = zip(*passes, strict=True)
    assert paused == [(None,) * len(MIXED)] * network.geometry.layers
    for ids, [states] in zip(MIXED, results, strict=True):
        assert_near(states, oracle.base_model(torch.tensor([ids])).last_hidden_state[0], 1e-4)


@pytest.mark.parametrize("name", ["bert", "bert-mish"])
def test_token_types_count(build, name):
    network, oracle = build(name)
    ids, types = sequence(9), [0] * 4 + [1] * 5
    expected = oracle.bert(torch.tensor([ids]), token_type_ids=torch.tensor([types]))
    assert_near(network.hidden([Segment(ids, types)])[0], expected.last_hidden_state[0], 1e-4)


@pytest.mark.parametrize("name", ["bert", "roberta", "modernbert", "mpnet", "gpt2", "qwen3"])
@settings(max_examples=20)
@given(data=st.data())
def test_any_choice_of_rows_gives_those_rows_of_the_whole(build, name, data):
    network, _ = build(name)
    segments = []
    for seed, length in enumerate(data.draw(st.lists(st.integers(1, 20), min_size=1, max_size=5))):
        rows = data.draw(st.none() | st.lists(st.integers(-length, length - 1), max_size=4))
        segments.append(Segment(sequence(length, seed), rows=rows))
    for segment, found in zip(segments, network.hidden(segments), strict=True):
        [whole] = network.hidden([Segment(segment.ids)])
        assert_near(found, whole if segment.rows is None else whole[segment.rows], 1e-4)


@pytest.mark.parametrize("name", ["gpt2", "llama", "neox", "opt"])
@settings(max_examples=15)
@given(data=st.data())
def test_forked_caches_match_a_pass_over_the_whole_sequence(build, name, data):
    network, oracle = build(name)
    lines = [([], network.new_cache())]
    for step in range(7):
        ids, cache = data.draw(st.sampled_from(lines))
        kept = data.draw(st.none() | st.integers(0, len(ids)))
        lines = [*lines[-2:], (ids[:kept], cache.fork(kept))]
        pieces = [sequence(data.draw(st.integers(1, 6)), step + at) for at in range(len(lines))]
        rows = data.draw(st.sampled_from([None, [-1], [0], []]))
        segments = [
            Segment(piece, rows=rows, cache=cache)
            for piece, (_, cache) in zip(pieces, lines, strict=True)
        ]
        *found, _ = network.hidden([*segments, Segment(sequence(3))])
        for (ids, cache), piece, states in zip(lines, pieces, found, strict=True):
            ids += piece
            whole = oracle.base_model(torch.tensor([ids])).last_hidden_state[0, -len(piece) :]
            assert_near(states, whole if rows is None else whole[rows], 1e-4)
            assert cache.length == len(ids)


@pytest.mark.parametrize("name", ["bert", "roberta", "gpt2", "mpnet", "opt"])
def test_the_static_tables_are_the_checkpoints(build, name):
    network, oracle = build(name)
    assert torch.equal(network.word_table(), oracle.get_input_embeddings().weight)
    ends = ("position_embeddings.weight", "wpe.weight", "embed_positions.weight")
    [stored] = [weight for key, weight in oracle.named_parameters() if key.endswith(ends)]
    assert torch.equal(network.position_table(), stored[-CONTEXT:])
