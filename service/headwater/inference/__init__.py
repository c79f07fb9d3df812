"""Serving models: the cache, the batcher, and one module for each operation."""
