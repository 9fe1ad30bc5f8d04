"""The ONNX model file, its model card, and scoring."""
