"""Language models made here: n-grams, LSTMs, small transformers and fine-tuned ones."""
