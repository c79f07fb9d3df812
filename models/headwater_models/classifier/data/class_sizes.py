"""Which classes are rare, and how many held-out rows of each class a score needs."""

from collections import Counter

from headwater_models.classifier.data.examples import Examples, labels_of

NO_LABEL = ""  # the class of a row without labels, and of every row of a numeric task
RARE_BELOW = 400  # a dev split of 5% holds 20 rows of a class this large
RARE_RATIO = 4  # the other classes are on average at least this many times larger
FEW_CLASSES = 20
MOST_CELLS = 20_000_000  # rows × labels, beyond which cross-validation takes too much memory
ENOUGH_ROWS = 20
ENOUGH_RARE_ROWS = 10


def class_sizes(examples: Examples) -> Counter[str]:
    """The number of distinct texts in each class."""
    distinct = set(zip(examples.keys, examples.truths, strict=True))
    return Counter(label for _, truth in distinct for label in labels_of(truth) or [NO_LABEL])


def rare_classes(sizes: Counter[str]) -> set[str]:
    """The small classes, if they decide much of the macro-F1: classes are few, or most are small.

    A class of under five texts cannot be measured in any case, and counts only as one of two.
    """
    total, count = sizes.total(), len(sizes)
    if count < 2 or total * count > MOST_CELLS:
        return set()
    least = min(5, sorted(sizes.values())[-2])
    rare = {
        label
        for label, size in sizes.items()
        if least <= size < RARE_BELOW and RARE_RATIO * size <= (total - size) / (count - 1)
    }
    return rare if count <= FEW_CLASSES or 2 * len(rare) >= count else set()


def short_classes(held_out: Counter[str], sizes: Counter[str]) -> list[str]:
    """The classes with too few held-out rows for a score. Half of a class is always enough."""
    rare, share = rare_classes(sizes), ENOUGH_ROWS // max(1, len(sizes))
    return sorted(
        label
        for label, size in sizes.items()
        if held_out[label] < min(ENOUGH_RARE_ROWS if label in rare else share, size // 2)
    )
