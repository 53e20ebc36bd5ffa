"""The interpreter's answers to what repairs ask."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.runs import Run
from autofix.domain.trace import Trace
from autofix.model.hazards import Hazard
from autofix.repair.evidence import (
    Alias,
    CarriedValues,
    Cut,
    EarlyValue,
    Evidence,
    Expression,
    Ordering,
    RefilledLists,
    Statement,
    SteppedPass,
)
from autofix.repair.interpreted import graphs, retention, tensors, updates
from autofix.repair.interpreted.replay import Replay, can_detach, expressions_of, outermost_atoms
from autofix.syntax.source import Source


@dataclass(eq=False)
class InterpreterEvidence(Evidence):
    """The run is made again only once a repair asks, as the likeliest ones need just the syntax."""

    hazard: Hazard
    shown_with: Sequence[Hazard]
    run_traced: Callable[[], Run]

    @cached_property
    def _run(self) -> Run:
        return self.run_traced()

    @cached_property
    def _replay(self) -> Replay | None:
        m, diagnoses = self._run.machine, self._run.diagnoses
        own = next((each for each in diagnoses if each.hazard.key == self.hazard.key), None)
        return Replay(m, m.log.trace or Trace(), own, diagnoses) if own else None

    @cached_property
    def _outlived(self) -> tuple[Replay, Lifetime] | None:
        replay = self._replay
        return (replay, life) if replay and (life := replay.diagnosis.lifetime) else None

    @cached_property
    def _ordering(self) -> Ordering | None:
        return updates.ordering(self._replay) if self._replay else None

    def other_hazards(self) -> Sequence[Hazard]:
        return self.shown_with

    def sources(self) -> Iterable[Source]:
        return {each for each in self._run.machine.log.statements.values() if not each.is_model}

    def with_graph(self, node: ast.AST) -> Iterable[Expression]:
        inside, trace = set(ast.walk(node)), self._run.machine.log.trace or Trace()
        reads = [r for r in trace.reads if r.point.node in inside and r.node and can_detach(r)]
        return outermost_atoms(expressions_of(reads))

    def held_before_write(self) -> Iterable[Alias]:
        return tensors.held_before_write(self._replay) if self._replay else ()

    def held_at_save(self) -> Iterable[Expression]:
        return tensors.held_at_save(self._replay, self._replay.violation) if self._replay else ()

    def held_at_every_save(self) -> Iterable[Expression]:
        return tensors.held_at_every_save(self._replay) if self._replay else ()

    def made_result(self) -> Iterable[Expression]:
        return tensors.made_result(self._replay) if self._replay else ()

    def held_before_conversion(self) -> Iterable[Expression]:
        replay = self._replay
        return tensors.held_before_conversion(replay, replay.violation) if replay else ()

    def held_before_every_conversion(self) -> Iterable[Cut]:
        return tensors.held_before_every_conversion(self._replay) if self._replay else ()

    def sibling_conversions(self) -> Sequence[Hazard]:
        return graphs.sibling_conversions(self._replay) if self._replay else ()

    def iterating_loop(self) -> Statement | None:
        return tensors.iterating_loop(self._replay) if self._replay else None

    def unused_paths(self) -> Iterable[Cut]:
        return graphs.unused_paths(self._replay) if self._replay else ()

    def unused_forward(self) -> Statement | None:
        return graphs.unused_forward(self._replay) if self._replay else None

    def stale_attributes(self) -> Cut:
        return graphs.stale_attributes(self._replay) if self._replay else ()

    def retaining_passes(self) -> Iterable[Expression]:
        return graphs.retaining_passes(self._replay) if self._replay else ()

    def is_derivative_in_loss(self) -> bool:
        return graphs.is_derivative_in_loss(self._replay) if self._replay else False

    def is_gradient_handed_on(self) -> bool:
        return graphs.is_gradient_handed_on(self._replay) if self._replay else False

    def shared_terms(self) -> Iterable[Expression]:
        return graphs.shared_terms(self._replay) if self._replay else ()

    def lost_parameter(self) -> Statement | None:
        return graphs.lost_parameter(self._replay) if self._replay else None

    def ordering(self) -> Ordering | None:
        return self._ordering

    def stepped_pass(self) -> SteppedPass | None:
        return updates.stepped_pass(self._replay) if self._replay else None

    def stored_values(self, *, nearby: bool) -> Iterable[Cut]:
        return retention.stored_values(*self._outlived, nearby=nearby) if self._outlived else ()

    def averaged_values(self) -> Cut:
        return retention.averaged_values(*self._outlived) if self._outlived else ()

    def carried_values(self) -> Iterable[CarriedValues]:
        return retention.carried_values(*self._outlived) if self._outlived else ()

    def refilled_lists(self) -> Iterable[RefilledLists]:
        return retention.refilled_lists(*self._outlived) if self._outlived else ()

    def early_value(self) -> EarlyValue | None:
        return retention.early_value(*self._outlived) if self._outlived else None
