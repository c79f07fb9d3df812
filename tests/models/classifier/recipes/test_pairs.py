import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.recipes import tasks
from headwater_models.classifier.recipes.pairs import IGNORED, PairTask, overlaps, shared_runs
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.transformer.tokens import Tokens

PAIRS = [("a b c", "b c d"), ("a b c d " * 9, "d c"), ("e", "f g")]
ids = st.lists(st.integers(0, 3), max_size=8)


@given(ids, ids)
def test_a_run_is_the_longest_ending_that_the_other_text_contains(first, second):
    def by_search(own, other):
        own, other = "".join(map(str, own)), "".join(map(str, other))
        return [
            max(size for size in range(min(end, 2) + 1) if own[end - size : end] in other)
            for end in range(1, len(own) + 1)
        ]

    # The template's tokens have an id that the texts use too.
    parts = [None, *[0] * len(first), None, *[1] * len(second), None]
    tokens = Tokens([0, *first, 0, *second, 0], None, [(0, 0)] * len(parts), parts)
    expected = [IGNORED, *by_search(first, second), IGNORED, *by_search(second, first), IGNORED]
    assert shared_runs(tokens) == expected


def test_overlap_targets_cover_only_the_tokens_of_the_same_window(tiny):
    encoder = Encoder.load(tiny["tiny-bert"], max_tokens=8)
    assert overlaps(encoder, [("a b c d e f", "e f")]) == [
        [[-1, 0, 0, 0, -1, 0, 0, -1], [-1, 0, 1, 2, -1, 1, 2, -1]]
    ]


def both_tasks(encoder, pairs):
    shape = Shape(encoder.width, 2, None, normalize=True)
    given = (
        tasks.TaskSetup("single_label", shape, [0, 1, 2], [], 1e-3),
        {"targets": torch.eye(2)[[0, 1, 0]], "weights": torch.ones(3)},
        encoder.windows(pairs),
        encoder.folder,
        "mean",
        TrainableHead(shape).state_dict(),
    )
    return tasks.TuningTask(*given).eval(), PairTask(*given, runs=overlaps(encoder, pairs)).eval()


@pytest.mark.parametrize("base", ["tiny-bert", "tiny-roberta", "tiny-modernbert"])
def test_an_untrained_overlap_head_adds_one_bit_a_pair_and_changes_no_output(tiny, base):
    plain, paired = both_tasks(Encoder.load(tiny[base], max_tokens=16), PAIRS)
    torch.nn.init.zeros_(paired.overlap.bias)
    assert (paired([0, 1, 2]) - plain([0, 1, 2])).item() == pytest.approx(3 * math.log(2), 1e-5)
    assert paired.outputs([0, 1, 2]).equal(plain.outputs([0, 1, 2]))


def test_the_added_loss_is_the_mean_over_a_pairs_own_tokens(tiny):
    plain, paired = both_tasks(Encoder.load(tiny["tiny-bert"]), PAIRS)
    paired.overlap.bias.data = torch.tensor([0.9, 0.2]).logit()
    # Of "a b c" and "b c d", four tokens are shared, and two of them follow a shared one.
    first = -(4 * math.log(0.9) + 2 * math.log(0.1) + 2 * math.log(0.2) + 4 * math.log(0.8)) / 12
    last = -(math.log(0.1) + math.log(0.8)) / 2
    assert (paired([0, 2]) - plain([0, 2])).item() == pytest.approx(first + last, 1e-5)


def test_recomputed_windows_keep_the_added_gradient(tiny, monkeypatch):
    plain, paired = both_tasks(Encoder.load(tiny["tiny-bert"], max_tokens=16), PAIRS)
    torch.nn.init.normal_(paired.overlap.weight)
    monkeypatch.setattr(tasks, "PASS_TOKENS", 16)

    def gradient(task):
        torch.manual_seed(0)
        loss = task.train()([0, 1, 2])
        return torch.autograd.grad(loss, task.model.embeddings.LayerNorm.weight)[0]

    recomputed = gradient(paired)
    assert not recomputed.allclose(gradient(plain), atol=1e-3)
    monkeypatch.setattr(tasks, "checkpoint", lambda function, part, **_: function(part))
    torch.testing.assert_close(recomputed, gradient(paired))
