"""Finding labelled spans in texts: inference, training, scores and promotion."""
