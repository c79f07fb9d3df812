import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.inspection.maps import merge, roll, summarize
from headwater_models.inspection.neighbors import Query, nearest
from headwater_models.inspection.selection import Selection
from headwater_models.inspection.states import cover
from headwater_models.transformer.tokens import Tokens


def random_maps(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).softmax(-1)


def test_a_word_sums_what_it_receives_and_averages_what_it_gives():
    maps = torch.tensor([[0.5, 0.25, 0.25], [0.0, 0.5, 0.5], [1.0, 0.0, 0.0]])
    assert merge(maps, torch.tensor([0, 1, 1])).tolist() == [[0.5, 0.5], [0.5, 0.5]]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=8), st.integers(0, 99))
def test_rows_still_sum_to_one_after_merging_and_rolling(sizes, seed):
    owner = torch.repeat_interleave(torch.tensor(sizes))
    first, second = random_maps(2, 3, len(owner), len(owner), seed=seed)
    for maps in (merge(first, owner), merge(roll(second, roll(first, None)), owner)):
        torch.testing.assert_close(maps.sum(-1), torch.ones(maps.shape[:-1]))


def test_rollout_follows_the_upper_layer_first():
    to_first = torch.tensor([[[1.0, 0, 0], [1, 0, 0], [0, 0, 1]]])  # 1 reads 0
    to_second = torch.tensor([[[1.0, 0, 0], [0, 1, 0], [0, 1, 0]]])  # 2 reads 1
    assert roll(to_second, roll(to_first, None))[2].tolist() == [0.25, 0.25, 0.5]
    assert roll(to_first, roll(to_second, None))[2].tolist() == [0, 0.5, 0.5]


def test_summaries_of_maps_whose_behaviour_is_known():
    kinds, special = torch.tensor([0, 1, 2, 1, 2]), torch.tensor([True] + [False] * 4)
    looking_at = [[0, 0, 1, 2, 3], [0, 0, 0, 2, 3]]
    maps = torch.stack([*torch.eye(5)[torch.tensor(looking_at)], torch.full((5, 5), 0.2)])
    previous, induction, flat = summarize(maps, 3, [7, 8, 9], kinds, special)
    assert (previous.layer, previous.head, previous.previous, previous.entropy_bits) == (3, 7, 1, 0)
    assert (previous.distance, previous.special, previous.same) == pytest.approx((0.8, 0.4, 0.2))
    assert (induction.induction, induction.next) == (1, 0)
    assert (flat.entropy_bits, flat.distance) == pytest.approx((math.log2(5), 40 / 25))
    assert (flat.induction, flat.first) == pytest.approx((0.2, 0.2))


def test_one_position_has_no_previous_next_or_induction():
    [head] = summarize(torch.ones(1, 1, 1), 0, [0], torch.tensor([0]), torch.tensor([False]))
    assert (head.previous, head.next, head.induction, head.same) == (None, None, None, 1)


@given(st.integers(1, 60), st.integers(1, 20_000))
def test_the_offered_selection_is_the_largest_that_fits(positions, budget):
    whole = Selection(("attention",), (3, 1, 2), (0, 1, 2, 3))
    maps = min(budget // positions**2, 12)
    offered = whole.within(budget, positions, 8)
    if maps == 0:
        assert offered is None
    else:
        assert offered.layers == (3, 1, 2)[: max(1, maps // 4)]
        assert len(offered.heads) == min(maps, 4)


def test_neighbours_are_by_cosine_and_skip_the_word_and_excluded_ids():
    table = torch.tensor([[1.0, 0], [50, 50], [0.1, 0], [0, 1], [0, 0], [-1, 0]])
    [found] = nearest(table, [Query([[0]])], 10, excluded={3})
    assert [index for index, _ in found] == [2, 1, 4, 5]
    assert [cosine for _, cosine in found] == pytest.approx([1, 0.5**0.5, 0, -1])


@given(st.integers(1, 60), st.integers(3, 20), st.booleans())
def test_windows_give_every_token_its_own_row(length, limit, causal):
    ids = list(range(length + 2))
    tokens = Tokens(ids, None, [(at, at + 1) for at in ids], [None, *[0] * length, None])
    read = cover(tokens, limit, "window", causal=causal, param="inputs")
    assert read.tokens == tokens
    assert max(map(len, read.windows)) <= limit
    assert read.stitch([torch.tensor(window.ids) for window in read.windows]).tolist() == ids
