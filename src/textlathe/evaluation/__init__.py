"""Evaluate saved models against each other and against labeled data."""
