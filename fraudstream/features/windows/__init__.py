"""Features from the past of a card, a merchant or any other entity.

`store.WindowStore` is the way in. It and `hashing` load numba, so import them only when needed.
"""
