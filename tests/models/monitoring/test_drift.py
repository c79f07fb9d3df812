import numpy as np
import pytest
import torch
from scipy.stats import fisher_exact

from headwater_models.classifier.inference.reference import Reference, similarity, unit
from headwater_models.monitoring.clusters import cluster_scores
from headwater_models.monitoring.copies import similarities_of
from headwater_models.monitoring.drift import (
    ALARM_SCORE,
    Sample,
    drift_score,
    excess_score,
    expected_share,
    label_shift,
    unfamiliar_below,
)
from headwater_models.monitoring.topics import group_by_topic


def uniform(generator, size, labels=5):
    return Sample(np.sort(generator.random(size)), generator.integers(labels, size=size))


@pytest.mark.parametrize("size", [1, 20, 200])
def test_false_alarms_stay_rare_however_few_the_held_out_texts_are(size):
    generator = np.random.default_rng(0)
    draws = [uniform(generator, size) for _ in range(150)]
    scores = [excess_score(held_out, uniform(generator, 500)) for held_out in draws]
    assert np.mean(np.array(scores) >= 1) <= 0.1  # a score of 1 is a p-value of 0.1
    assert max(scores) < ALARM_SCORE
    # For uniform similarities, the threshold is itself the share below it.
    thresholds = [unfamiliar_below(held_out.similarities) for held_out in draws]
    error = np.std(thresholds) / np.sqrt(len(draws))
    assert np.mean(thresholds) == pytest.approx(expected_share(size), abs=3 * error)


def test_the_same_excess_is_weaker_evidence_against_fewer_held_out_texts():
    def sample(size, far=0):
        values = np.r_[np.zeros(far), np.arange(1, size + 1) / (size + 1)]
        return Sample(values, np.arange(len(values)) % 10)

    scores = [excess_score(sample(size), sample(450, far=50)) for size in (66, 199, 1999)]
    assert scores == sorted(scores)
    assert scores[0] < ALARM_SCORE < scores[-1]


def test_a_labels_shift_is_fishers_exact_test():
    held, seen = [200, 150, 50, 0], [100, 90, 100, 3]
    held_out, traffic = (
        Sample(np.ones(sum(counts)), np.repeat(range(4), counts)) for counts in (held, seen)
    )
    shift = label_shift(held_out, traffic, 4)
    for before, now, score in zip(held, seen, shift.scores, strict=True):
        table = [[now, sum(seen) - now], [before, sum(held) - before]]
        one_sided = min(fisher_exact(table, side).pvalue for side in ("less", "greater"))
        assert 10**-score == pytest.approx(min(1, 2 * one_sided * 4), rel=1e-6)


def test_a_close_topic_is_found_as_a_cluster_and_a_commoner_label_is_not():
    torch.manual_seed(0)
    means = unit(torch.randn(20, 32))

    def draw(centers, spread=0.12):
        return unit(centers + spread * torch.randn(centers.shape))

    def sample(vectors):
        return Sample(similarity(vectors, training), (vectors @ means.T).argmax(1).numpy())

    training = draw(means.repeat(200, 1))
    held_out = sample(draw(means.repeat(25, 1)))
    order = held_out.similarities.argsort()
    held_out = Sample(held_out.similarities[order], held_out.labels[order])
    reference = Reference(training, held_out.similarities, held_out.labels)

    def scores(vectors):
        traffic = sample(vectors)
        clusters = cluster_scores(reference, traffic, vectors)
        return drift_score(held_out, traffic, clusters), clusters

    calm = draw(means.repeat(22, 1))
    assert scores(calm)[0] < ALARM_SCORE
    assert scores(torch.cat([calm[:200], draw(means[:1].repeat(300, 1))]))[0] < ALARM_SCORE
    # Its center is as far from a known class as that class's own texts are.
    score, clusters = scores(torch.cat([calm, draw(draw(means[:1]).repeat(50, 1), 0.06)]))
    assert score >= ALARM_SCORE
    assert (clusters[-50:] >= ALARM_SCORE).all()
    assert (clusters[:-50] >= ALARM_SCORE).sum() < 5  # too few to keep the alarm raised


def test_topics_come_largest_first_without_stray_texts():
    torch.manual_seed(0)
    common = 3 * torch.eye(64)[0]  # what all of an encoder's vectors share
    directions = torch.eye(64)[[1] * 5 + [2] * 12 + [3, 4]]
    vectors = common + directions + 0.05 * torch.randn(19, 64)
    groups = group_by_topic(vectors, unit(common[None])[0])
    assert list(map(sorted, groups)) == [list(range(5, 17)), list(range(5))]


@pytest.mark.parametrize("spread", [1, 0.03])
def test_only_a_copy_of_a_training_text_has_a_similarity_of_one(spread):
    torch.manual_seed(0)
    training, unseen = unit(1 + spread * torch.randn(400, 32)).split(200)
    reference = Reference(training, np.zeros(1), np.zeros(1, dtype=int))
    assert (similarities_of(reference, 3 * training) == 1).all()
    assert similarities_of(reference, unseen) == pytest.approx(reference.similarity(unseen))
