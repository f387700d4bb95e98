"""Assessors and the sandbox: the only code that reads gold answers."""
