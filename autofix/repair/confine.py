"""Confining a backward pass to the parameters that it is meant to train."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain

from autofix.index.neighbours import neighbours
from autofix.index.searches import Query
from autofix.libraries.read_facts import BACKWARD_TAKES_INPUTS
from autofix.repair.candidates import Candidate, RepairContext, listed_codes, quote
from autofix.repair.evidence import OwnedParameters, ParameterHolder
from autofix.repair.idioms import may_freeze, uses_checkpointing
from autofix.rewrite import expressions
from autofix.syntax.source import Source

_CHECKPOINTED = "Under reentrant checkpointing, `inputs=` makes the backward pass raise."


def is_available(context: RepairContext) -> bool:
    return not context.project.uses_torch_before(BACKWARD_TAKES_INPUTS)


def with_inputs(context: RepairContext) -> Iterator[Candidate]:
    stepped = context.evidence.stepped_pass()
    if stepped is None or not is_available(context):
        return
    source, call = stepped.call
    if not isinstance(call, ast.Call) or not getattr(call.func, "attr", "").endswith("backward"):
        return
    if any(keyword.arg in ("inputs", None) for keyword in call.keywords):
        return
    sources = {*context.evidence.sources(), source}
    may_be_frozen = stepped.has_unseen_parameters or may_have_frozen(context, source)
    for spelling in stepped.spellings:
        code = " + ".join(listed(source, each, may_be_frozen) for each in spelling)
        if edit := expressions.set_keyword(source, call, "inputs", code):
            owners = listed_codes(each.code for each in spelling)
            yield Candidate(
                (edit,),
                f"Add `inputs=` to {quote(source, call)}, so that only the weights of {owners} get "
                "gradients from it.",
                "The gradients that it no longer computes were never used.",
                doubt=_CHECKPOINTED if any(map(uses_checkpointing, sources)) else "",
            )


def may_have_frozen(context: RepairContext, edited: Source) -> bool:
    """Whether `inputs=` must leave out what needs no gradient, which torch refuses there."""
    project = context.project
    linked = neighbours(project, [edited.path], with_loaders=False)
    others = map(project.source, project.files_with(Query("requires_grad"), linked))
    return any(map(may_freeze, chain([edited], context.evidence.sources(), filter(None, others))))


def listed(source: Source, parameters: OwnedParameters, may_be_frozen: bool) -> str:
    code, holder = parameters
    trainable = " if p.requires_grad" if may_be_frozen else ""
    if holder is ParameterHolder.OPTIMIZER:
        key = "'params'" if source.text.count("'") > source.text.count('"') else '"params"'
        return f"[p for group in {code}.param_groups for p in group[{key}]{trainable}]"
    if holder is ParameterHolder.MODULE:
        code = f"{code}.parameters()"
    if trainable:
        return f"[p for p in {code}{trainable}]"
    return f"list({code})" if holder is ParameterHolder.MODULE else code
