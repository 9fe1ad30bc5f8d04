"""Writes, lists and retries the messages that a scorer refused."""
