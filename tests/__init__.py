"""The tests of onnxcc; docs/testing.md explains them."""

import os

# ONNX Runtime reads this as it loads, so it is set before any test module can import it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
