"""Metrics and decision thresholds."""
