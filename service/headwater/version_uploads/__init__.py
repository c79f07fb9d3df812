"""Stores a version that was downloaded from another server."""
