"""Running an ensemble outside the contest: ONNX graphs, bundles, the cascade and face detection."""
