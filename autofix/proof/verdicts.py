"""What the prover answers."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from autofix.model.equivalence import Equivalence


class Verdict(Enum):
    PROVED = auto()
    """An argument holds on every path. Only such a fix is safe."""
    VERIFIED = auto()
    """The edit was exact in a real run, which executed all the code in a proof's way."""
    UNPROVED = auto()
    REFUTED = auto()


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    equivalence: Equivalence
    """How closely the edited program followed the original, in the code that ran."""
    doubt: str = ""
    """What stands in the way of a proof, if the edit changed nothing in the code that ran."""
    has_objection: bool = False
    """Whether the doubt is so grave that another repair should come first."""
    note: str = ""
    """For a proved edit, what changes all the same."""
    steps: int = 0
    """For a proved or verified edit, on how many steps a real run has borne it out."""
