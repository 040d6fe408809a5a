"""Export a language model, or one encoder of a classifier, for the transformers library."""
