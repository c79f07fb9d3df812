"""Labelling for a classifier: suggestions of what to label, and the labels that are given."""
