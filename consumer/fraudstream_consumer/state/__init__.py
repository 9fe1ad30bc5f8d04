"""Keeps the history of cards in Kafka, beside the offsets."""
