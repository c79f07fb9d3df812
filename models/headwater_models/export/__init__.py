"""Writes a model in a form that other libraries run, and checks that it answers the same."""
