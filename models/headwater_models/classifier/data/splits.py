"""Which rows are trained on and which are held out.

Texts are assigned class by class, in the order of the file, from seeded blocks. Each class is
thus split in the same proportions, and rows added at the end change nothing before them, unless
they regroup near copies.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from headwater_models.classifier.data.class_sizes import MOST_CELLS, class_sizes, rare_classes
from headwater_models.classifier.data.examples import Examples, Truth, labels_of
from headwater_models.classifier.data.safeguard_rows import is_ample
from headwater_models.classifier.options import Options
from headwater_models.duplicates import copy_groups
from headwater_models.errors import InputError

Role = Literal["train", "dev", "test"]

FRACTION = 0.05
FOLDS = 5
# Below either limit, cross-validate: a dev split would be too small to measure on.
FEW_TEXTS = 2000
FEW_PER_CLASS = 40
MANY_TEXTS, FOLDS_OF_MANY = 100_000, 3  # every fold's inputs are in memory at once
LEAST_TO_MEASURE = 10  # texts, for a model whose classes are named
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

    def without(self, held_out: Collection[int]) -> "Split":
        dev, test = ([at for at in part if at not in held_out] for part in (self.dev, self.test))
        return Split(self.train, dev, test, self.folds)


def split(
    examples: Examples,
    given: Sequence[Role],
    options: Options,
    earlier: Mapping[int, Role] | None = None,
    scorable: Mapping[int, bool] | None = None,
    *,
    named: bool = False,
) -> Split:
    """Divide the rows that the user left as `train`. Near copies of a text move together.

    Both mappings are by fingerprint, and describe the live version. A text keeps its `earlier`
    role, and those that are `scorable` by the live version fill the first folds.
    If the classes are `named`, they need no example, and too few rows are not held out at all.
    """
    free = [at for at, role in enumerate(given) if role == "train"]
    own = examples.take(free)
    if named and len(set(own.keys)) < LEAST_TO_MEASURE:
        held = ([at for at, role in enumerate(given) if role == one] for one in ("dev", "test"))
        return Split(free, next(held), next(held), [])
    groups = dict(zip(free, _groups(own), strict=True))
    strata: dict[int, str] = {}
    for at in free:
        strata.setdefault(groups[at], _stratum(examples.truths[at]))
    folds = options.folds or 0
    if not folds and "dev" not in given and not options.dev_fraction:
        folds = _default_folds(own, strata, options)
    dev = 0 if folds or "dev" in given else options.dev_fraction or FRACTION
    test = 0 if "test" in given else options.test_fraction
    if test is None:
        test = FRACTION if dev else 0

    kept: dict[int, Role] = {}
    for group, text in zip(groups.values(), own.fingerprints, strict=True):
        if (role := (earlier or {}).get(text)) and kept.get(group) != "train":
            kept[group] = role if {"dev": dev, "test": test}.get(role) else "train"
    assigned = _assign(strata, dev, test, options.seed, kept)
    # If relabelling or near copies left a class with only held-out texts, train on them.
    trained = examples.take([at for at in free if assigned[groups[at]] == "train"])
    untrained = set(own.labels) - set(trained.labels)
    for at in free:
        if untrained.intersection(labels_of(examples.truths[at])):
            assigned[groups[at]] = "train"
    roles = [assigned[groups[at]] if at in groups else role for at, role in enumerate(given)]
    train, dev_rows, test_rows = (
        [at for at, role in enumerate(roles) if role == wanted]
        for wanted in ("train", "dev", "test")
    )
    fold_rows: list[list[int]] = []
    if folds:
        texts = zip(groups.values(), own.fingerprints, strict=True)
        known = {group: scorable[text] for group, text in texts if scorable and text in scorable}
        train_groups = {at: groups[at] for at in train}
        learnt = examples.task == "single_label" and not named
        fold_rows = _fold(train_groups, strata, folds, options.seed, known, keep_single=learnt)
    if not (dev_rows or fold_rows or named):
        advice = (
            "Add rows." if folds else "Raise `dev_fraction`, or leave it out to cross-validate."
        )
        raise InputError(
            f"{len(strata):,} distinct texts leave none for the dev split. {advice}",
            code="too_few_rows",
            param="dataset" if folds else "dev_fraction",
        )
    return Split(train, dev_rows, test_rows, fold_rows)


def _groups(examples: Examples) -> list[int]:
    """Near copies, unless most classes would be one group each: those come from templates."""
    groups = copy_groups(examples.texts)
    sizes = Counter(truth for _, truth in set(zip(groups, examples.truths, strict=True)))
    templates = examples.task == "single_label" and median(sizes.values()) < 2
    return examples.keys if templates else groups


def _stratum(truth: Truth) -> str:
    """The class to stratify by. It depends on the row alone, so later rows cannot change it."""
    return min(truth, default="") if isinstance(truth, tuple) else f"{truth:.0e}"


def _default_folds(examples: Examples, strata: Mapping[int, str], options: Options) -> int:
    """0 if a dev split would hold enough rows, and enough of each class."""
    sparse = median(Counter(strata.values()).values()) < FEW_PER_CLASS
    if len(strata) < FEW_TEXTS * (2 if sparse and examples.task == "single_label" else 1):
        return FOLDS
    fits = len(strata) * len(examples.labels) <= MOST_CELLS
    if rare_classes(class_sizes(examples)) or (fits and not is_ample(options, examples, FRACTION)):
        return FOLDS if len(strata) < MANY_TEXTS else FOLDS_OF_MANY
    return 0


def _assign(
    strata: Mapping[int, str], dev: float, test: float, seed: int, earlier: Mapping[int, Role]
) -> dict[int, Role]:
    """Dev is drawn first, so that it is the same rows with or without a test split."""
    roles: dict[int, Role] = {}
    seen: Counter[str] = Counter()
    passed: Counter[str] = Counter()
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
        roles[text] = role
        seen[stratum] += 1
        passed[stratum] += role != "dev"
    return roles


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
    groups: Mapping[int, int],
    strata: Mapping[int, str],
    folds: int,
    seed: int,
    scorable: Mapping[int, bool],
    *,
    keep_single: bool,
) -> list[list[int]]:
    """Each block of `folds` groups of one class goes to the folds in a seeded order."""
    members: defaultdict[str, list[int]] = defaultdict(list)
    for group in dict.fromkeys(groups.values()):
        members[strata[group]].append(group)
    chosen: dict[int, int] = {}
    for stratum, of_class in members.items():
        # A class's only text is never held out, if no model could get it right without it.
        if len(of_class) == 1 and keep_single:
            continue
        for block, start in enumerate(range(0, len(of_class), folds)):
            order = sorted((_hash(seed, stratum, block, fold), fold) for fold in range(folds))
            chosen.update(zip(of_class[start : start + folds], (f for _, f in order), strict=False))
        # Fine-tuning is validated on the first folds only, so two versions must share those.
        known = sorted((group for group in of_class if group in scorable), key=chosen.__getitem__)
        places = [chosen[group] for group in known]
        chosen.update(zip(sorted(known, key=lambda one: not scorable[one]), places, strict=True))
    rows = [[at for at, group in groups.items() if chosen.get(group) == f] for f in range(folds)]
    return [fold for fold in rows if 0 < len(fold) < len(groups)]


def _hash(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())
