"""Average slopes, estimated marginal means and their contrasts, for any fitted model."""
