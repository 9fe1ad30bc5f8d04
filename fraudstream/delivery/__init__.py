"""Delivering alerts to a webhook."""
