"""The review queue: cases, what analysts do with them, and the outcomes that follow."""
