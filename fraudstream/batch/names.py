"""When two spellings name the same column, in a file and in a message alike."""


def fold(name: str) -> str:
    """Remove letter case, spaces and underscores from a name.

    >>> fold("Paid At"), fold("paid_at")
    ('paidat', 'paidat')
    """
    return "".join(name.replace("_", " ").split()).casefold()
