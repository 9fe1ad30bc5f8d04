"""Mappings, which turn the events of a feed or the rows of a file into transactions."""
