"""An interim head fitted on a sample, for data that would take long to embed."""

from collections import Counter
from dataclasses import dataclass

from headwater_models.classifier.data.examples import Examples, labels_of
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.recipes.frozen import embed, fit_head
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.supervision import Supervisor, Unsupervised

# Characters × layers × width²: what two cores embed in about eight seconds in fp32.
QUICK_WORK = 170_000 * 6 * 384**2
MOST_CHARACTERS = 700_000
LEAST_SAMPLED = 10


def quick_characters(encoder: Encoder) -> float:
    """How much text the encoder embeds in a few seconds."""
    geometry = encoder.transformer.network.geometry
    speed = 1 if encoder.transformer.precision == "fp32" else 2
    return min(MOST_CHARACTERS, speed * QUICK_WORK / (geometry.layers * geometry.width**2))


def quick_share(examples: Examples, encoder: Encoder) -> float | None:
    """The share of the rows to take, or None if a sample would save little."""
    quick = quick_characters(encoder)
    characters = sum(len(text) + len(pair or "") for text, pair in examples.texts)
    return quick / characters if characters > 1.5 * quick else None


def sample(examples: Examples, whole: Split, share: float) -> tuple[list[int], Split]:
    """About `share` of each part, with some of every class: its positions, and their split."""
    kept: set[int] = set()
    for part in (whole.train, whole.dev, whole.test, *whole.folds):
        shuffled = sorted(part, key=examples.fingerprints.__getitem__)
        kept.update(shuffled[: max(LEAST_SAMPLED, round(share * len(part)))])
    seen: Counter[str] = Counter()
    for at in whole.train:
        seen.update(labels := list(labels_of(examples.truths[at])))
        if any(seen[label] <= LEAST_SAMPLED for label in labels):
            kept.add(at)
    places = {at: place for place, at in enumerate(sorted(kept))}
    train, dev, test, *folds = (
        [places[at] for at in part if at in places]
        for part in (whole.train, whole.dev, whole.test, *whole.folds)
    )
    return list(places), Split(train, dev, test, folds)


def fit_quickly(problem: Problem, encoder: Encoder, supervisor: Supervisor) -> Candidate:
    cancellable = _CancelOnly(supervisor)
    vectors = embed(encoder, encoder.windows(problem.examples.texts), cancellable)
    return fit_head(problem, encoder, vectors, cancellable)[0]


@dataclass(frozen=True)
class _CancelOnly(Unsupervised):
    """Saves no checkpoint and reports no progress, but can be cancelled."""

    job: Supervisor

    def report(self, fraction: float, **_: float | None) -> None:
        self.job.report(0)
