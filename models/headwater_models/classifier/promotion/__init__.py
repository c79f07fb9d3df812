"""Comparing a new version with the live one."""
