"""Prefix trees, attention and kernels: the only place for private torch or transformers calls."""
