"""Loads, caches and batches models of any kind."""
