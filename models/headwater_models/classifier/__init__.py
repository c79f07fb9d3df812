"""Text classifiers: heads, recipes, evaluation and explanations."""
