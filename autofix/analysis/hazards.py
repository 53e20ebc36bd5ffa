"""The names under which rule packs import the hazards of `autofix.model`."""

from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.model.hazards import Retainer as Keeper
from autofix.model.locations import Location as Spot
from autofix.model.locations import Stack

__all__ = ["Hazard", "HazardKind", "Keeper", "Spot", "Stack", "WriteKind"]
