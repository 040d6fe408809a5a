"""Datasets and corpora: reading, column and label resolution, splits, tokenization, batching."""
