"""Fitting regressions on tables, storing the fits and predicting with them."""
