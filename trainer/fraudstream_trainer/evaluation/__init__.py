"""Measures and compares models, and chooses their thresholds."""
