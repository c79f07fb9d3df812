"""Cross-validation, held-out scores, and choosing terms and penalties."""
