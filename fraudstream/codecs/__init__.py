"""Transactions as they travel on a topic."""
