"""Labelled examples, their splits and their vocabulary."""
