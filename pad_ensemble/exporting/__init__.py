"""From networks to the ONNX graphs of a bundle."""
