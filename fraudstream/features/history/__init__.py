"""What the past of a card, a terminal or another entity says about its next transaction."""
