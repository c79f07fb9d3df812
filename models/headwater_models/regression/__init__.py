"""Linear, logistic, multinomial and Poisson regression, with inference and validation."""
