"""Write ONNX graphs from saved weights, quantize them, and run them on a CPU without torch."""
