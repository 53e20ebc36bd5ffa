"""A hazard and the types of its fields, under the path from which every rule imports them."""

from autofix.model.hazards import EXPANDED, HOOKED, Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Location, Stack

__all__ = [
    "EXPANDED",
    "HOOKED",
    "Hazard",
    "HazardKind",
    "Location",
    "Retainer",
    "Stack",
    "WriteKind",
]
