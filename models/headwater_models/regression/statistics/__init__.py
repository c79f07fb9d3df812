"""Covariances, tests and diagnostics of an estimate."""
