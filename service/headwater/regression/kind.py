"""Stored fits as a kind of model. They have their own cache and threads, so no `load`."""

from headwater.engine.kind import Kind
from headwater.regression.promotion import compare

REGRESSION = Kind("regression", "a regression", {"predict"}, compare=compare)
