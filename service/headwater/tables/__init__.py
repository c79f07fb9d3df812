"""Reads uploaded files and inline rows into typed tables."""
