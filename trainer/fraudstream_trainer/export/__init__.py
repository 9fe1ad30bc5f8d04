"""Writes a fitted model as an ONNX file."""
