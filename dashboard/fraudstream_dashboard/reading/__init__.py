"""Reads the topics and the consumer lag from Kafka."""
