"""Watches a classifier's traffic: counts, drift, kept texts, feedback and a shadow version."""
