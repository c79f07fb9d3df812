"""Shared plotting code. matplotlib is imported when the first picture is drawn."""
