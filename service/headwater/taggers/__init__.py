"""Serving, training and evaluating taggers, which find labelled spans in texts."""
