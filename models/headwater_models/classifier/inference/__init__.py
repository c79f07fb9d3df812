"""A trained classifier's encoder and head, and its predictions."""
