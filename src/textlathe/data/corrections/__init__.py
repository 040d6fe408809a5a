"""Corrections: rows whose labels replace those of the same text in the training data."""
