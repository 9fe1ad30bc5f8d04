"""The steps from a batch of transactions to its scores, decisions and alerts."""
