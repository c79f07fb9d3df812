import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.duplicates import copy_key
from headwater_models.labelling import selection
from headwater_models.labelling.clusters import representatives
from headwater_models.labelling.doubts import doubts
from headwater_models.labelling.selection import Texts, Wanted, choose


def pool(count, classes=3, distinct=None, seed=0):
    """Each text's logits are its vector's first numbers. Row `distinct + 1` copies row 1."""
    which = torch.arange(count) % (distinct or count)
    vectors = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))[which]
    keys = torch.tensor([copy_key(f"text {at}") for at in which.tolist()])
    return Texts(torch.arange(1, count + 1), keys, vectors, vectors[:, :classes].clone())


def wanted(count, random_share=0.0, missing=(), labelled=0, multi_label=False):
    return Wanted(count, random_share, multi_label, missing, labelled)


def test_each_of_several_far_groups_gets_one_representative():
    groups = torch.tensor([0] * 30 + [1] * 3 + [2] * 10 + [3])
    noise = torch.randn(len(groups), 4, generator=torch.Generator().manual_seed(0))
    vectors = torch.nn.functional.normalize(torch.eye(4)[groups] + noise / 200, dim=1)
    assert groups[representatives(vectors, 4)].tolist() == [0, 2, 1, 3]
    assert len(set(representatives(torch.ones(9, 1), 4).tolist())) == 4


@given(st.integers(1, 60), st.integers(1, 60), st.sampled_from([0, 0.1, 0.5, 1]), st.booleans())
def test_as_many_distinct_texts_are_chosen_as_are_wanted_and_exist(distinct, count, share, multi):
    texts = pool(60, distinct=distinct)
    rows = [row for row, _ in choose([texts], wanted(count, share, [0, 2], 0, multi))]
    assert len(set(rows)) == len(rows) == min(count, distinct)
    assert max(rows) <= distinct  # the first of its copies


def test_reading_a_pool_in_parts_changes_nothing(monkeypatch):
    monkeypatch.setattr(selection, "SAMPLE_TEXTS", 300)
    texts, request = pool(3000, distinct=2500), wanted(20, 0.1, [1])
    whole = choose([texts], request)
    monkeypatch.setattr(selection, "_ROWS_AT_ONCE", 500)
    assert choose((texts[part] for part in torch.randperm(3000).split(250)), request) == whole


@pytest.mark.parametrize("multi_label", [False, True])
def test_uncertain_texts_are_among_those_nearest_to_a_boundary(multi_label):
    texts = pool(4000, classes=2)
    first, second = texts.logits.numpy().T
    distance = np.minimum(abs(first), abs(second)) if multi_label else abs(first - second)
    chosen = choose([texts], wanted(10, multi_label=multi_label))
    assert {reason for _, reason in chosen} == {"uncertain"}
    assert max(distance[row - 1] for row, _ in chosen) < np.quantile(distance, 0.11)


def test_a_class_without_an_example_gets_its_likeliest_text_though_it_is_never_predicted():
    texts = pool(500)
    texts.logits[:, 2] -= 20
    likeliest = int(texts.logits.softmax(1)[:, 2].argmax()) + 1
    assert choose([texts], wanted(5, missing=[2]))[0] == (likeliest, "coverage")


def test_each_class_without_an_example_gets_a_text_that_is_predicted_to_be_of_it():
    texts = pool(500, classes=5)
    first = choose([texts], wanted(12, missing=[1, 3, 4]))[:3]
    assert sorted(int(texts.logits[row - 1].argmax()) for row, _ in first) == [1, 3, 4]


def test_a_missing_class_is_found_though_the_model_is_sure_that_its_texts_are_of_another():
    texts = pool(900)
    groups = texts.rows % 3
    texts.logits[:] = torch.eye(3)[groups % 2] * torch.tensor([1, 1, 9])[groups, None]
    texts.logits[:, 2] = -torch.tensor([9, 9, 30])[groups]
    texts.vectors[:] = texts.vectors / 20 + torch.eye(8)[groups]

    def found(missing):
        chosen = choose([texts], wanted(12, missing=missing, labelled=2), torch.eye(8)[:2])
        return {row % 3 for row, _ in chosen}

    assert found([2]) - found([]) == {2}


def test_random_texts_depend_on_neither_the_model_nor_the_size_of_requests():
    def random_rows(seed, count):
        texts, rows = pool(300, seed=seed), set()
        for labelled in range(0, 60, count):
            chosen = dict(choose([texts], wanted(count, 0.1, labelled=labelled)))
            rows |= {row for row, reason in chosen.items() if reason == "random"}
            texts = texts[~torch.isin(texts.rows, torch.tensor(list(chosen)))]
        return rows

    rows = random_rows(0, 20)
    assert len(rows) == 6
    assert rows == random_rows(1, 1) == random_rows(2, 60)


def test_doubt_is_how_much_likelier_the_models_answer_is():
    probs, given = torch.tensor([[0.9, 0.1], [0.3, 0.6]]), torch.tensor([[0, 1], [0, 1]]).bool()
    assert doubts(probs, given, False).tolist() == pytest.approx([0.8, 0])
    assert doubts(probs * 0.5, given, True).tolist() == pytest.approx([0.9, 0.4])
