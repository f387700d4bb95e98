"""Findings as text and as pages. Nothing else words them."""
