import fraudstream  # noqa: F401  Turns telemetry off before any test imports onnxruntime.
