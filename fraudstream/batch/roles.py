"""What each column of a transaction table is for."""

from dataclasses import dataclass

ULB_INPUTS = (*(f"V{number}" for number in range(1, 29)), "Amount")
ULB_COLUMNS = ("Time", *ULB_INPUTS, "Class")

NO_COLUMN = "none"
"""Says that the file has no column for a role, as in `--label none`."""


@dataclass(frozen=True)
class Roles:
    """Column names by role. `None` means "not given" in a source, and "absent" in a table."""

    label: str | None = None
    time: str | None = None
    amount: str | None = None
    id: str | None = None
    entities: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
