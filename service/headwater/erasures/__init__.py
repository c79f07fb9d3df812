"""Erases every stored text that holds a string."""
