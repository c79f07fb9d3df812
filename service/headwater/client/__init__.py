"""The Python client. It imports no torch."""
