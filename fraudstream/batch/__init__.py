"""The columnar batch of transactions, with its schema and the validation of its values."""
