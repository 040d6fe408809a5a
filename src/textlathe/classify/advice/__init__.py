"""Derive from a finished run the next steps that its figures support."""
