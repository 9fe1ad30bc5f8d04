"""The only folder that imports confluent-kafka."""
