"""Tests for drift in a classifier's traffic, and the topics of its unfamiliar texts."""
