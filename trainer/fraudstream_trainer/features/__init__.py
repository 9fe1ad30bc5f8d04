"""Chooses a model's derived features, and computes them for the training rows."""
