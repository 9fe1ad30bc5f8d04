"""Keeps the window features' history in Kafka, beside the offsets."""
