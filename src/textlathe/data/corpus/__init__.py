"""Text for language models, from files to token sequences."""
