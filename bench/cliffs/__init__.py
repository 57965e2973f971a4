"""Single operators and short patterns, each timed against ONNX Runtime."""
