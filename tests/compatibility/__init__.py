"""What release 0.1.0 stored must open whole in every later release."""
