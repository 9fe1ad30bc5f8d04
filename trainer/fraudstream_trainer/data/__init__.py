"""Reads labelled transactions, infers their schema, and splits them."""
