"""Training as the API and the worker see it: checking data, and publishing models."""
