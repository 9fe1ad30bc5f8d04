"""Replaces the model and the rules of a running scorer."""
