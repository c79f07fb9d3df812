"""Blocked passes over rows, extended precision and matrix factorizations."""
