"""Linear and generalised linear regression, with inference and validation."""
