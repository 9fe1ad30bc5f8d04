"""Replaces the model of a running scorer."""
