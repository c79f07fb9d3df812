"""The systems that Headwater is compared with, each in an environment of its own."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime sends telemetry by default
