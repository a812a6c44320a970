"""Translating a directory: finding the files, resuming, and the workers that do them."""
