"""Attention maps, token embeddings and nearest neighbours."""
