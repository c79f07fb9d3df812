"""Listing, importing, reporting on and downloading model versions of any kind."""
