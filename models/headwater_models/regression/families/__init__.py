"""The regression families: each one's likelihood, and which options and statistics apply to it.

`eta` is the linear predictor, of shape (rows, width). Classes are coded from 0, the reference.
To add a family, write its class, add it to `FAMILIES`, and add its name to `options.FamilyName`.
"""

from collections.abc import Callable

from headwater_models.regression.families.base import Family, Gaussian
from headwater_models.regression.families.binomial import Binomial, Probit
from headwater_models.regression.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from headwater_models.regression.families.multinomial import Multinomial
from headwater_models.regression.families.ordinal import Ordinal, OrdinalProbit

__all__ = ["FAMILIES", "PROBIT_FAMILIES", "Family", "families_that"]

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "multinomial": Multinomial,
    "ordinal": Ordinal,
    "poisson": Poisson,
    "quasi_poisson": QuasiPoisson,
    "negative_binomial": NegativeBinomial,
}
PROBIT_FAMILIES: dict[str, type[Family]] = {"binomial": Probit, "ordinal": OrdinalProbit}


def families_that(test: Callable[[type[Family]], object], joiner: str = "and") -> str:
    """The names of the families that pass `test`, for a message."""
    names = [name for name, family in FAMILIES.items() if test(family)]
    return f" {joiner} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
