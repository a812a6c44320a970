"""Monotonic chunkwise attention (Chiu and Raffel, arXiv 1712.05382): the model, and how it streams."""
