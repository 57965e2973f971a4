"""The place where programs for ONNX Runtime look for its exceptions."""
