"""The files that can run together with some code, and their instructions by name.

Nothing is read ahead. A question such as "who sets `.encoder`?" lowers only the functions that
spell that name, and leaves out those that nothing can call.
"""

from __future__ import annotations

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from autofix import limits
from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.lowering import instruction_at, lower
from autofix.dataflow.memo import BoundSpentError, QueryMemo
from autofix.dataflow.pointees import CallContext, Placed, Pointee
from autofix.dataflow.variables import is_self_syntax, loads_in_file
from autofix.index.mentions import imported_name, mentions_in
from autofix.index.neighbours import import_closure, neighbours
from autofix.index.project import Project
from autofix.index.searches import FileSet, Query
from autofix.syntax.source import FunctionNode, Source

_Fact = TypeVar("_Fact")
_SETTERS = ("setattr", "add_module", "register_module", "register_buffer", "register_parameter")
_INERT_DECORATORS = ("staticmethod", "classmethod", "property", "no_grad", "inference_mode")


class Program(ABC):
    """The analyses call each other in cycles, which the abstract methods close."""

    @abstractmethod
    def points_to(self, value: Instruction, context: CallContext | None) -> tuple[Pointee, ...]:
        """The objects that the instruction may evaluate to."""

    @abstractmethod
    def uses(self, value: Instruction, context: CallContext | None) -> tuple[Placed, ...]:
        """The instructions that may evaluate to the same object."""

    @abstractmethod
    def callers(self, procedure: Procedure) -> tuple[CallContext | None, ...]:
        """A context for each call of the function, and None if it has a caller out of sight."""

    def __init__(self, project: Project, paths: Iterable[str]) -> None:
        self.project = project
        self.memo = QueryMemo()
        self._start = sorted(paths)
        self._contexts: dict[tuple[object, ...], CallContext] = {}
        self._facts: dict[Hashable, Any] = {}
        self._read: set[str] = set()

    @cached_property
    def files(self) -> list[str]:
        """The files that imports link with the start, or with code that may load it by name."""
        sources = filter(None, map(self.project.source, self._start))
        is_script = all(any(map(_runs_code, each.tree.body)) for each in sources)
        return neighbours(self.project, self._start, with_loaders=not is_script)

    @cached_property
    def _file_set(self) -> FileSet:
        return self.project.searches.file_set(self.files)

    def imports(self, importer: str, path: str) -> bool:
        """Whether a file imports another, directly or not."""
        if len(self.files) > limits.FILES_IN_IMPORT_GRAPH:
            return True
        return path in self.remembered(importer, lambda: import_closure(self.project, importer))

    def remembered(self, key: Hashable, derive: Callable[[], _Fact]) -> _Fact:
        """Cache a fact that is derived from finished answers, and so has no cycle."""
        if key not in self._facts:
            self._facts[key] = derive()
        fact: _Fact = self._facts[key]
        return fact

    def context(
        self,
        procedure: Procedure,
        receiver: Pointee | None,
        call: Instruction | None = None,
        caller: CallContext | None = None,
        closure: CallContext | None = None,
        skipped: int = 0,
    ) -> CallContext:
        """The one object for this way into the procedure. A long chain loses its outer calls."""
        if caller and (caller.depth >= limits.CONTEXT_DEPTH or caller.procedure is procedure):
            caller = None
        if receiver and receiver.context and receiver.context.depth >= limits.CONTEXT_DEPTH:
            receiver = receiver._replace(context=None)
        if closure and closure.depth >= limits.CONTEXT_DEPTH:
            closure = None
        key = procedure, receiver, call, caller, closure, skipped
        if key not in self._contexts:
            outer = caller, closure, receiver and receiver.context
            depth = 1 + max((each.depth for each in outer if each), default=0)
            self._contexts[key] = CallContext(*key, depth)
        return self._contexts[key]

    def syntax_named(self, name: str, *, on_others: bool = False) -> list[tuple[Source, ast.AST]]:
        """Where the program spells a name. With `on_others`, `self.name` may be left out."""

        def search() -> list[tuple[Source, ast.AST]]:
            query, word = Query.word(name), re.escape(name)
            if on_others and len(self.files) > limits.FILES_IN_IMPORT_GRAPH:
                query = Query(name, rf"""{word}\b(?<=[.'"]{word})(?<!\bself\.{word})""")
            sources = self._sources(self.project.files_with(query, self._file_set))
            return [(source, node) for source in sources for node in mentions_in(source, [name])]

        return self.remembered(("syntax", name, on_others), search)

    def named(self, name: str, *opcodes: Opcode) -> list[Instruction]:
        """The instructions of these kinds that have this name, in code that can run."""

        def search() -> Iterator[Instruction]:
            wanted = ast.Name if Opcode.LOAD in opcodes else ast.Attribute
            for source, node in self.syntax_named(name):
                if isinstance(node, ast.Import | ast.ImportFrom) and Opcode.IMPORT in opcodes:
                    aliases = (each for each in node.names if each.name == name)
                    yield from filter(None, (instruction_at(source, each) for each in aliases))
                elif isinstance(node, wanted | ast.Attribute):
                    yield from self._instructions(source, node, opcodes)

        return self.remembered(("named", name, opcodes), lambda: list(search()))

    def _instructions(
        self, source: Source, node: ast.AST, opcodes: tuple[Opcode, ...]
    ) -> Iterator[Instruction]:
        if self.can_run(source, node) and (made := instruction_at(source, node)):
            # An augmented assignment both reads and sets its target.
            setters = (u for each in made.users for u in each.users if u.node is node)
            found = made.procedure.copies.get(made.node) or (made, *setters)
            yield from (each for each in found if each.opcode in opcodes)

    def on_others(self, name: str, opcodes: tuple[Opcode, ...]) -> list[Instruction]:
        """The uses of an attribute on anything but a method's own `self`."""

        def search() -> Iterator[Instruction]:
            is_set = Opcode.SET_ATTRIBUTE in opcodes
            for source, node in self.syntax_named(name, on_others=True):
                if isinstance(node, ast.Attribute):
                    is_wanted = not is_set or not isinstance(node.ctx, ast.Load)
                    if is_wanted and not is_self_syntax(source, node.value):
                        yield from self._instructions(source, node, opcodes)
                elif isinstance(node, ast.Constant):
                    call = source.parents[node]
                    names = _SETTERS if is_set else ("getattr",)
                    if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(names):
                        yield from self._instructions(source, call, (Opcode.CALL,))

        return self.remembered(("others", name, opcodes), lambda: list(search()))

    def functions_named(self, name: str) -> list[Procedure]:
        def search() -> Iterator[Procedure]:
            paths = self.project.files_with(Query(f"def {name}"), self._file_set)
            for source in self._sources(paths):
                for node in mentions_in(source, [f"def {name}"]):
                    if isinstance(node, FunctionNode):
                        yield lower(source, node)

        return self.remembered(("functions", name), lambda: list(search()))

    def _sources(self, paths: list[str]) -> Iterator[Source]:
        if len(self._read.union(paths)) > limits.DATAFLOW_FILES:
            raise BoundSpentError
        self._read.update(paths)
        return filter(None, map(self.project.source, paths))

    def calls_of(self, *names: str) -> list[Instruction]:
        """The calls of a method or a function that has one of these names."""
        found: dict[Instruction, None] = {}
        for name in names:
            for each in self.named(name, Opcode.CALL, Opcode.LOAD, Opcode.IMPORT):
                values = self._under_alias(each) if each.opcode is Opcode.IMPORT else [each]
                users = (u for v in values for u in v.users if u.operands[0] is v and not u.name)
                calls = [each] if each.opcode is Opcode.CALL else users
                found |= dict.fromkeys(call for call in calls if call.opcode is Opcode.CALL)
        return list(found)

    def _under_alias(self, imported: Instruction) -> list[Instruction]:
        alias = getattr(imported.node, "asname", None)
        return loads_in_file(imported.procedure, alias) if alias else []

    @cached_property
    def is_library(self) -> bool:
        """Whether the starting files have callers out of sight, who may call anything else too."""
        sources = filter(None, map(self.project.source, self._start))
        return not all(self._is_used_by_script(each) for each in sources)

    def _is_used_by_script(self, source: Source) -> bool:
        definitions = [n for n in source.tree.body if isinstance(n, FunctionNode | ast.ClassDef)]
        return not definitions or any(self._is_named(source, each, set()) for each in definitions)

    def can_run(self, source: Source, node: ast.AST) -> bool:
        """Whether the node may run: code that can run must name each definition around it."""
        definitions = (
            n for n in source.ancestors(node) if isinstance(n, FunctionNode | ast.ClassDef)
        )
        if source.path in self._start or (innermost := next(definitions, None)) is None:
            return True
        if len(self.files) > limits.FILES_IN_IMPORT_GRAPH:
            return True
        public = self._linked_files if self.is_library else ()
        return self.remembered(innermost, lambda: self._is_named(source, innermost, set(), public))

    @cached_property
    def _linked_files(self) -> set[str]:
        """The files that are connected with the start through imports by name."""
        return set(neighbours(self.project, self._start, with_loaders=False))

    def _is_named(
        self, source: Source, node: ast.AST, seen: set[ast.AST], public: Container[str] = ()
    ) -> bool:
        """Whether a module's own statements, or a `public` file, lead to the node by names."""
        kinds = FunctionNode | ast.ClassDef
        definition = next((n for n in source.ancestors(node) if isinstance(n, kinds)), None)
        if definition is None or source.path in public:
            return True
        if definition in seen:
            return False
        seen.add(definition)
        if _is_called_unnamed(source, definition):
            return self._is_named(source, source.parents[definition], seen, public)
        return any(
            self._is_named(home, mention, seen, public)
            for home, mention in self.syntax_named(definition.name)
            if not isinstance(mention, ast.Import | ast.ImportFrom)
            or any(each.asname for each in mention.names)
        )


def _runs_code(statement: ast.stmt) -> bool:
    """Whether a module's statement shows the file to be a script."""
    is_guard = isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)
    return is_guard or isinstance(statement, ast.For | ast.While)


def _is_called_unnamed(source: Source, definition: FunctionNode | ast.ClassDef) -> bool:
    """Whether Python, a registry or a framework's base class may call it."""
    if any(
        not ast.unparse(d).rstrip("()").endswith(_INERT_DECORATORS)
        for d in definition.decorator_list
    ):
        return True
    owner = source.parents[definition]
    if not isinstance(owner, ast.ClassDef):
        return False
    bases = {imported_name(source, each) or ast.unparse(each) for each in owner.bases}
    is_special = definition.name.startswith("__") or definition.name == "forward"
    return is_special or not bases <= {"object", "torch.nn.Module", "abc.ABC"}
