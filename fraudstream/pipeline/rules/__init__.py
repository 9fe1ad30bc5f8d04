"""Rules and lists, which decide on a transaction together with the model's score."""
