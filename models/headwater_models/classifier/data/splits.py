"""Which rows are trained on and which are held out.

Texts are assigned class by class, in the order of the file, from seeded blocks. Each class is
thus split in the same proportions, and rows added at the end change nothing before them.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from headwater_models.classifier.data.examples import Examples, Truth
from headwater_models.classifier.options import Options
from headwater_models.errors import InputError

Role = Literal["train", "dev", "test"]

FRACTION = 0.05
FOLDS = 5
# Below either limit, cross-validate: a dev split would be too small to measure on.
FEW_TEXTS = 2000
FEW_PER_CLASS = 40
LEAST_RATE = 1e-12  # a smaller share draws no row, and block sizes would overflow a double


@dataclass(frozen=True)
class Split:
    """Positions in a list of examples. With folds there is no dev, and they divide `train`."""

    train: list[int]
    dev: list[int]
    test: list[int]
    folds: list[list[int]]

    @property
    def rounds(self) -> list[tuple[list[int], list[int]]]:
        """The rows to train on and to validate on, for the dev split or for each fold."""
        if not self.folds:
            return [(self.train, self.dev)]
        return [(sorted(set(self.train) - set(fold)), fold) for fold in self.folds]


def split(
    examples: Examples,
    given: Sequence[Role],
    options: Options,
    earlier: Mapping[int, Role] | None = None,
) -> Split:
    """Divide the rows that the user left as `train`.

    `earlier` maps fingerprints to the roles that they had in the last version, which they keep.
    """
    free = [at for at, role in enumerate(given) if role == "train"]
    strata: dict[int, str] = {}
    for at in free:
        strata.setdefault(examples.fingerprints[at], _stratum(examples.truths[at]))
    folds = options.folds or (FOLDS if _is_small(examples, strata, given, options) else 0)
    dev = 0 if folds or "dev" in given else options.dev_fraction or FRACTION
    test = 0 if "test" in given else options.test_fraction
    if test is None:
        test = FRACTION if dev else 0

    assigned = _assign(strata, dev, test, options.seed, earlier or {})
    roles = list(given)
    for at in free:
        roles[at] = assigned[examples.fingerprints[at]]
    train, dev_rows, test_rows = (
        [at for at, role in enumerate(roles) if role == wanted]
        for wanted in ("train", "dev", "test")
    )
    fold_rows = _fold(examples, train, strata, folds, options.seed) if folds else []
    if not dev_rows and not fold_rows:
        raise InputError(
            f"{len(strata):,} distinct texts leave none for the dev split. Raise `dev_fraction`, "
            "or leave it out to cross-validate.",
            code="too_few_rows",
            param="dev_fraction",
        )
    return Split(train, dev_rows, test_rows, fold_rows)


def _stratum(truth: Truth) -> str:
    """The class to stratify by. It depends on the row alone, so later rows cannot change it."""
    return min(truth, default="") if isinstance(truth, tuple) else f"{truth:.0e}"


def _is_small(
    examples: Examples, strata: Mapping[int, str], given: Sequence[Role], options: Options
) -> bool:
    if "dev" in given or options.dev_fraction:
        return False
    sparse = median(Counter(strata.values()).values()) < FEW_PER_CLASS
    return len(strata) < FEW_TEXTS * (2 if sparse and examples.task == "single_label" else 1)


def _assign(
    strata: Mapping[int, str], dev: float, test: float, seed: int, earlier: Mapping[int, Role]
) -> dict[int, Role]:
    """Dev is drawn first, so that it is the same rows with or without a test split."""
    roles: dict[int, Role] = {}
    seen: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    trained: set[str] = set()
    for text in sorted(strata, key=lambda text: text not in earlier):
        stratum = strata[text]
        if text in earlier:
            role = earlier[text]
        elif _drawn(seen[stratum], dev, (seed, "dev", stratum)):
            role = "dev"
        elif _drawn(passed[stratum], test / (1 - dev), (seed, "test", stratum)):
            role = "test"
        else:
            role = "train"
        if role == "train":
            trained.add(stratum)
        roles[text] = role
        seen[stratum] += 1
        passed[stratum] += role != "dev"
    # If relabelling left a class with only held-out texts, train on them.
    return {text: role if strata[text] in trained else "train" for text, role in roles.items()}


def _drawn(position: int, rate: float, key: tuple[object, ...]) -> bool:
    """Whether `position` is the one drawn from its block of 1 / `rate`. The first never is."""
    if rate < LEAST_RATE or not position:
        return False
    block = math.floor(position * rate)
    first, stop = max(1, _block_start(block, rate)), _block_start(block + 1, rate)
    return position == first + _hash(*key, block) % (stop - first)


def _block_start(block: int, rate: float) -> int:
    """The least position whose rounded product with `rate` reaches `block`."""
    position = math.floor(block / rate) - 1
    while position * rate < block:
        position += 1
    return position


def _fold(
    examples: Examples, train: list[int], strata: Mapping[int, str], folds: int, seed: int
) -> list[list[int]]:
    """Each block of `folds` texts of one class goes to the folds in a seeded order."""
    seen: Counter[str] = Counter()
    chosen: dict[int, int] = {}
    for text in dict.fromkeys(examples.fingerprints[at] for at in train):
        block, place = divmod(seen[strata[text]], folds)
        order = sorted((_hash(seed, strata[text], block, fold), fold) for fold in range(folds))
        chosen[text] = order[place][1]
        seen[strata[text]] += 1
    rows: list[list[int]] = [[] for _ in range(folds)]
    for at in train:
        text = examples.fingerprints[at]
        # A class's only text is never held out: no model could get it right.
        if seen[strata[text]] > 1 or examples.task != "single_label":
            rows[chosen[text]].append(at)
    return [fold for fold in rows if 0 < len(fold) < len(train)]


def _hash(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())
