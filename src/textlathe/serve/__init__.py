"""Serve a classifier or a language model over HTTP."""
