"""A program that swallows the error runs today, and any cure changes what it does."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator

from autofix.dataflow.arguments import procedure_of
from autofix.dataflow.fields import attribute
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.lowering import instruction_at
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.index.mentions import last_name
from autofix.index.sites import nodes_in
from autofix.model.hazards import Hazard
from autofix.proof.doubts import Doubts, doubt, place
from autofix.syntax.source import Source, per_source, span_of

_EXITS = ("exit", "quit", "_exit")


def handler_doubts(program: Program, hazard: Hazard, remaining: Iterable[Hazard]) -> Doubts:
    for block in _swallowing_blocks(program, hazard):
        yield doubt(
            "the block at {} may catch this error today, so the fix may let code run "
            "that is skipped now",
            block,
        )
    # Today this error stops the program. Without it, another one would pass in silence.
    for block in (each for other in remaining for each in _swallowing_blocks(program, other)):
        yield doubt(
            "the block at {} would catch and hide another error, which the fix leaves", block
        )


def block_that_goes_on(program: Program, start: Instruction) -> str | None:
    """The place of a handler, here or in a caller, after which training may go on."""
    seen, pending = {start}, [start]
    while pending:
        each = pending.pop()
        source = each.procedure.source
        for node in source.ancestors(each.statement):
            handlers = node.handlers if isinstance(node, ast.Try) else ()
            if any(_goes_on_after_a_check(handler) for handler in handlers) or (
                isinstance(node, ast.With)
                and (_suppresses(node) or _has_swallowing_manager(program, source, node))
            ):
                return place(source, node)
        for caller in program.callers(each.procedure):
            if caller and caller.call and caller.call not in seen:
                seen.add(caller.call)
                pending.append(caller.call)
    return None


def _goes_on_after_a_check(handler: ast.ExceptHandler) -> bool:
    is_interrupt = handler.type is not None and last_name(handler.type) == "KeyboardInterrupt"
    return not (is_interrupt or _gives_up(handler.body))


def _suppresses(block: ast.With) -> bool:
    return any(last_name(each.context_expr) == "suppress" for each in block.items)


def _swallowing_blocks(program: Program, hazard: Hazard) -> Iterator[str]:
    for location in hazard.backward or hazard.written:
        if (source := program.project.source(location.path)) is None:
            continue
        line = next(iter(source.lines_from(location.line)), location.line)
        for node in _blocks(source, source.tree):
            is_around = node.lineno <= line <= span_of(node.body[-1])[2]
            if is_around and (_swallows(node) or _has_swallowing_manager(program, source, node)):
                yield place(source, node)


@per_source
def _blocks(source: Source, tree: ast.Module) -> list[ast.Try | ast.With]:
    return [each for each in nodes_in(tree) if isinstance(each, (ast.Try, ast.With))]


def _swallows(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        managers = [each.context_expr for each in node.items]
        return any(
            isinstance(each, ast.Call)
            and last_name(each) in ("suppress", "raises")
            and any(map(_may_catch, each.args))
            for each in managers
        )
    assert isinstance(node, ast.Try)
    handler = next((each for each in node.handlers if _may_catch(each.type)), None)
    return handler is not None and not _gives_up(handler.body)


def _has_swallowing_manager(program: Program, source: Source, node: ast.AST) -> bool:
    """Whether one of the project's own context managers may hide an exception."""
    values = (instruction_at(source, each.context_expr) for each in getattr(node, "items", ()))
    managers = (each for value in values if value for each in program.points_to(value, None))
    return any(_may_swallow(program, each) for each in managers)


def _may_swallow(program: Program, manager: Pointee) -> bool:
    if manager.kind is PointeeKind.OUTSIDE and manager.site and manager.name.endswith("suppress"):
        return any(_may_catch(each) for each in getattr(manager.site.node, "args", ()))
    if manager.name == "generator" and manager.site:
        blocks = manager.site.procedure.source.ancestors(manager.site.node)
        return any(isinstance(each, ast.Try) and _swallows(each) for each in blocks)
    if manager.kind is not PointeeKind.INSTANCE:
        return False
    exits = attribute(program, manager, "__exit__")
    methods = (procedure_of(each) for each in exits if each.kind is PointeeKind.FUNCTION)
    return any(_may_be_true(r.operands[0]) for each in methods for r in each.all(Opcode.RETURN))


def _may_be_true(value: Instruction) -> bool:
    return not isinstance(value.node, ast.Return) and bool(value.literal)


def _may_catch(caught: ast.expr | None) -> bool:
    if isinstance(caught, ast.Tuple):
        return any(map(_may_catch, caught.elts))
    name = last_name(caught) if caught else "BaseException"
    known = vars(builtins).get(name)
    return issubclass(RuntimeError, known) if isinstance(known, type) else "OutOfMemory" not in name


def _gives_up(block: list[ast.stmt]) -> bool:
    """Whether the handler raises or exits on every path that autograd's error can take."""
    for statement in block:
        if isinstance(statement, ast.If) and (operator := _asks_about_memory(statement.test)):
            arm = statement.orelse if operator is ast.In else statement.body
            if arm:
                return _gives_up(arm)
        elif isinstance(statement, ast.Raise) or (
            isinstance(statement, ast.Expr) and last_name(statement.value) in _EXITS
        ):
            return True
        elif any(isinstance(n, (ast.Return, ast.Continue, ast.Break)) for n in ast.walk(statement)):
            return False
    return False


def _asks_about_memory(test: ast.expr) -> type[ast.cmpop] | None:
    """The operator of `"out of memory" in str(error)`, the usual reason for such a handler."""
    match test:
        case ast.Compare(ast.Constant(str(text)), [ast.In() | ast.NotIn() as operator]):
            return type(operator) if "memory" in text.lower() else None
    return None
