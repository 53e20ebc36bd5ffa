"""How closely an edited program follows the original."""

from enum import IntEnum


class Equivalence(IntEnum):
    """The grades of likeness under the reference semantics. Each includes those before it."""

    BROKEN = 0
    SAME_PARAMETERS = 1
    """Every parameter that learnt still learns, and every loss still teaches one."""
    SAME_LOSSES = 2
    """Each loss still trains all the parameters that it did."""
    SAME_FIRST_UPDATE = 3
    """No gradient is cut within an update, so the first update is the original's."""
    SAME_TRAINING = 4
    """Every step is the same, but the output is not, or comes in another order."""
    SAME_IN_SIGHT = 5
    """Nothing changes in the code that ran, but code out of sight might notice."""
    SAME = 6
