"""Simulated reading data and lme4's fits of it, from tests/models/regression/mixed/lme4.R."""

import json
from pathlib import Path

import pandas as pd

LME4 = json.loads((Path(__file__).parents[1] / "models/regression/mixed/lme4.json").read_bytes())
READING = pd.DataFrame(LME4["data"])
