"""Measures drift and the quality of alerts."""
