"""Summary statistics of one attention head."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HeadSummary:
    """Each figure is a mean over the queries to which it applies, and null if there are none.

    `entropy_bits` is low for a head that looks at one place. `distance` is how many positions
    away it looks. The rest are shares of attention: on the `previous`, `same` and `next`
    position, on the `first` one, on `special` tokens, and, for `induction`, on whatever followed
    earlier copies of the query (the prefix matching of Olsson et al. 2022).
    """

    layer: int
    head: int
    entropy_bits: float
    distance: float
    previous: float | None
    same: float
    next: float | None
    first: float
    special: float
    induction: float | None
