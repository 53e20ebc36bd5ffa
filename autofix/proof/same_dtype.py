"""Same dtype: out of place, the result has the dtype that the write would have kept.

    h = self.conv(x)
    h += x                    # h = h + x has the same dtype, as the convolution takes no other `x`

A write keeps its target's dtype, while a new result takes that of the widest operand.
"""

from __future__ import annotations

from autofix.dataflow.dtypes import Dtypes
from autofix.dataflow.instructions import Opcode
from autofix.libraries import op_traits
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubts, code_at, code_of, doubt
from autofix.proof.read_only_copy import tensor_doubts
from autofix.proof.sole_holder import op_name, written_operand
from autofix.proof.subject import ProofSubject, instruction_of


def same_dtype(subject: ProofSubject, change: Difference) -> Doubts:
    write = instruction_of(change.before, change.old[0])
    target, name = written_operand(subject, write), op_name(write)
    dtypes = Dtypes(subject.program)
    is_reshaped = name in op_traits.KEEPS_ORDER or name in op_traits.KEEPS_DTYPE
    if dtypes.narrowing and not (name in op_traits.KEEPS_DTYPE_UNDER_AUTOCAST or is_reshaped):
        yield doubt(
            "with {}, `{}` may give a different dtype out of place",
            code_at(*dtypes.narrowing),
            name,
        )
    if write.opcode is Opcode.AUGMENT and write.name not in op_traits.OPERATORS:
        yield doubt("{} may give a different dtype out of place", code_of(write))
    if name in op_traits.TAKES_FIRST_DTYPE:
        return
    for operand in write.operands[write.operands.index(target) + 1 :]:
        if (cause := dtypes.wider(operand, target)) is not None:
            source = "" if cause is operand else doubt(", through {}", code_of(cause))
            mixed = doubt(" under {}", code_at(*dtypes.narrowing)) if dtypes.narrowing else ""
            yield doubt(
                "the result may get a wider dtype from {}{}{}", code_of(operand), source, mixed
            )


def cast_back(subject: ProofSubject, change: Difference) -> Doubts:
    """The doubts about a cast back, which rounds the wider result just as the write did."""
    write = instruction_of(change.before, change.old[0])
    if write.name not in op_traits.OPERATORS:
        yield doubt("{} may be computed in another dtype out of place", code_of(write))
    yield from tensor_doubts(subject.program, written_operand(subject, write))
