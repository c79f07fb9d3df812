"""Serving one port from one process or from several."""
