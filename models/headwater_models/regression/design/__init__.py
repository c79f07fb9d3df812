"""From a formula and a sample of rows to a design matrix and a response."""
