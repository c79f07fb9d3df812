"""Headwater: train it, serve it, look inside it."""
