"""Hazards: what the analysis saw, as plain data that rules claim and explain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from autofix.backports import StrEnum
from autofix.model.configuration import NeededSetting
from autofix.model.locations import Location, Stack


class HazardKind(StrEnum):
    OVERWRITTEN = "overwritten"
    """A tensor is written between its save and a backward pass that needs it."""
    FREED = "freed"
    """A backward pass reaches a graph that an earlier one of the same update freed."""
    OUTLIVED = "outlived"
    """A graph survives from one update to the next, where it is freed or overwritten."""
    LEAF_WRITE = "leaf-write"
    VIEW_WRITE = "view-write"
    TO_NUMPY = "to-numpy"
    REMOVED_ARGUMENT = "removed-argument"
    DETECTED = "detected"
    """A rule has found the hazard by its own `detect` or `scan`."""


EXPANDED, HOOKED = "expand", "backward hook"
"""The `saver` of a view whose elements share memory, and of one that a module's hook has made."""


class WriteKind(StrEnum):
    STEP = "step"
    LOAD = "load"
    AUGMENTED = "augmented"
    METHOD = "method"
    LAYER = "layer"
    INDEXED = "indexed"


class Retainer(StrEnum):
    """What keeps a graph past its update."""

    STATE = "state"
    """A variable or attribute that each update replaces."""
    STORE = "store"
    """A list, cache or constructor."""
    ONCE = "once"
    """A value computed before the loop that uses it."""


@dataclass(frozen=True)
class Hazard:
    kind: HazardKind
    blame: Location
    """Where the author should look."""
    saved: Stack = ()
    written: Stack = ()
    backward: Stack = ()
    """The backward pass that fails. It is empty if that is assumed, or is a framework's."""
    freed: Stack = ()
    """The earlier backward pass that freed the graph."""
    write: WriteKind | None = None
    retainer: Retainer | None = None
    saver: str = ""
    """The operation that saved the tensor, or made the view."""
    writer: str = ""
    saved_result: bool = False
    on_weights: bool = False
    """Whether the tensor is a parameter or a buffer."""
    is_reentrant: bool = False
    """Whether the pass that freed the graph is a reentrant checkpoint's own."""
    may_raise_either: bool = False
    """Whether the old graph may be both freed and overwritten, so either error may come."""
    is_silent: bool = False
    is_latent: bool = False
    """Another hazard hides this one, so it is not reported until that is repaired."""
    is_assumed: bool = False
    """No caller is in sight: the function's result is taken to be backpropagated."""
    is_ambiguous: bool = False
    """The code does not make plain what the failing write means."""
    rests_on_argument: bool = False
    """Without a gradient on the function's argument, which is assumed, nothing would be saved."""
    is_in_whole_network: bool = False
    """Whether the assumed argument is the input of a whole network, and so most likely data."""
    needs_optional_argument: bool = False
    """Whether the hazard needs a caller to pass an argument whose default is None."""
    saved_in: str = ""
    """The layer of an installed package that saved the tensor, by its path and its file."""
    written_in: str = ""
    settings: tuple[NeededSetting, ...] = ()
    rule: str = ""
    """The rule that detected the hazard. The fields below are for that rule's own use."""
    form: str = ""
    subject: str = ""
    related: Stack = ()
    """The places that a repair needs."""
    rests_on_callers: bool = False
    """Whether the hazard is an omission, which only a run that has no caller can show."""
    saver_as_written: str = ""
    """The callee or the operator at the save, such as `F.relu` or `@`. Only `explain` gets it."""
    writer_as_written: str = ""

    @property
    def is_loud_overwrite(self) -> bool:
        return self.kind is HazardKind.OVERWRITTEN and not self.is_silent

    @property
    def is_activation_write(self) -> bool:
        return self.is_loud_overwrite and not self.on_weights

    @property
    def yields_to_callers(self) -> bool:
        """Whether the runs of a function's callers may overrule this hazard."""
        return not self.backward or self.kind is HazardKind.OUTLIVED

    @property
    def saves_and_writes_in_one_statement(self) -> bool:
        written = {(location.path, location.statement_line) for location in self.written[-1:]}
        return any((location.path, location.statement_line) in written for location in self.saved)

    @cached_property
    def cause(self) -> tuple[object, ...]:
        """What stays the same across edits while this hazard, or one like it, is there."""
        if self.rule:
            return self.kind, self.rule, self.blame.path, self.blame.statement_line
        if self.kind in (HazardKind.FREED, HazardKind.OUTLIVED):
            return self.kind, _lines(self.backward)
        where = _lines(self.written[-1:]) or (self.blame.path, self.blame.line)
        return self.kind, where, _lines(self.backward) if self.on_weights else ()

    @property
    def fault(self) -> tuple[object, ...]:
        """The part of `cause` that stays the same whichever caller runs into the hazard."""
        return self.cause[:2]

    @cached_property
    def key(self) -> tuple[object, ...]:
        """What tells apart the hazards of one cause, each of which may need its own edit."""
        if self.rule:
            return self.cause
        by_save = self.kind is HazardKind.OVERWRITTEN and self.write is not WriteKind.STEP
        saved = (_lines(self.saved[-1:]), self.saver) if by_save else ()
        return self.cause, self.blame.path, self.blame.line, saved


def _lines(stack: Stack) -> tuple[object, ...]:
    return tuple((location.path, location.line) for location in stack)
