"""Language models: next token, scoring, sampling and training."""
