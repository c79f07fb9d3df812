"""Transformers for inference: tokenizers, packed forward passes and tuned linear layers."""
