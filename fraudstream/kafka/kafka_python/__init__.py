"""The only folder that imports kafka-python."""
