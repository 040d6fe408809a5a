"""Using a trained language model: text generation, perplexity and inspection."""
