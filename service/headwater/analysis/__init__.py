"""Regressions and correlations of tables, for the API and the worker alike."""
