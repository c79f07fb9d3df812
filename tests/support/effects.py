"""Effects of fits on plain arrays, and the rows and values that R's emmeans gave."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from headwater_models.regression.design.description import describe_rows
from headwater_models.regression.effects.estimation import estimate_effects
from headwater_models.regression.effects.plan import EffectPlan
from headwater_models.regression.effects.records import EffectOptions
from headwater_models.regression.numerics.blocks import watched

FOLDER = Path(__file__).parents[1] / "models/regression"
EMMEANS = json.loads((FOLDER / "effects/expected.json").read_bytes())
ROWS = pd.DataFrame(json.loads((FOLDER / "oracle/expected.json").read_bytes())["rows"])
ROWS = ROWS.assign(**EMMEANS["added"])


def effects(fitted, kind, variable=None, **options):
    sample = fitted.estimate.sample
    described = describe_rows(fitted.model.outcome.specification, sample)
    request = EffectOptions(kind=kind, variable=variable, **options)
    with watched(lambda: None):
        plan = EffectPlan(replace(fitted.model, description=described), request)
        return estimate_effects(plan, sample)


def field(found, name="estimate"):
    """One field of every result, with NaN for null. Takes effects or their JSON."""
    rows = found["results"] if isinstance(found, dict) else map(dict, found.results)
    return np.array([row[name] for row in rows], float)
