"""The messages that fraudstream writes to Kafka and reads back. Each is defined once."""
