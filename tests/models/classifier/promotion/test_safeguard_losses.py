"""A version stays back if it does clearly worse under a safeguard, whatever its overall score."""

from types import SimpleNamespace

import numpy as np
import pytest

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.description import Description, OffTopicRule, TargetRule
from headwater_models.classifier.evaluation.metrics import Outcome
from headwater_models.classifier.inference.predictor import Outputs
from headwater_models.classifier.options import Target
from headwater_models.classifier.promotion.safeguard_losses import off_topic_loss, target_loss
from headwater_models.classifier.promotion.shared_rows import Paired

PLAIN = Description(task="single_label", labels=("ham", "spam"))
# Ham has probabilities of spam from 0 to 0.6, and spam from 0.5 to 1.
PROBS = np.r_[np.linspace(0, 0.6, 600), np.linspace(0.5, 1, 500)]
SCORES = np.column_stack([1 - PROBS, PROBS])
EXAMPLES = Examples(
    "single_label", [("text", None)] * 1100, [("ham",)] * 600 + [("spam",)] * 500, [0] * 1100
)
OUTCOME = Outcome.of(PLAIN, SCORES, EXAMPLES)


def version(threshold):
    rule = TargetRule(label="spam", threshold=threshold)
    return SimpleNamespace(description=PLAIN.model_copy(update={"target": rule}))


@pytest.mark.parametrize(
    ("new", "live", "words"),
    [
        (0.61, 0.6, None),
        (0.7, 0.6, "its recall for `spam` is 0.6, and the live version's 0.8"),
        (0.5, 0.6, "misses the `target`"),
        (0.7, 0.5, None),  # the live version has more recall only by missing the target
    ],
)
def test_two_versions_are_compared_at_their_own_thresholds(new, live, words):
    target = Target(label="spam", false_positive_rate=0.01)
    loss = target_loss(
        Paired(EXAMPLES, OUTCOME, OUTCOME, [], []), version(new), version(live), target
    )
    assert words in loss if words else loss is None


@pytest.mark.parametrize(("turned_away", "stays_back"), [(4, False), (30, True)])
def test_turning_away_rows_that_only_the_live_version_had_is_a_loss(turned_away, stays_back):
    rule = OffTopicRule(threshold=0.5, prob_weight=0)
    new = SimpleNamespace(
        description=PLAIN.model_copy(update={"off_topic": rule}),
        outputs=lambda texts, _: Outputs(
            SCORES[: len(texts)], np.arange(len(texts)) >= turned_away, None
        ),
    )
    paired = Paired(EXAMPLES, OUTCOME, OUTCOME, list(range(100)), list(range(100)))
    assert bool(off_topic_loss(paired, new, 0.02, id)) == stays_back
