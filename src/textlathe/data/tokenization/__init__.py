"""Tokenizers for encoders and for language models."""
