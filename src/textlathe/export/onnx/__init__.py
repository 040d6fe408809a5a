"""Export a whole classifier, with its networks in ONNX, to run without torch."""
