"""Training, evaluating and serving text classifiers."""
