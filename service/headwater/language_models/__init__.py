"""Training language models, and next token, scoring, ranking, masks and generation."""
