"""Export a model to ONNX, or to the format of the transformers library."""
