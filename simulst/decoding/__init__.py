"""Decoding over a KV cache, for any family of models."""
