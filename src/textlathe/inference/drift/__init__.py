"""Drift detection: compare unlabeled texts with the profile that a classifier saved at training."""
