"""Choosing the texts that are worth labelling."""
