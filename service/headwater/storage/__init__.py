"""Persistent storage: the database, files, data sets and model versions."""
