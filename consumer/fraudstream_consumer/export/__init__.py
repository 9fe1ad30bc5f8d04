"""Writes the transactions of a topic, with their outcomes, as a table."""
