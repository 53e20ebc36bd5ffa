"""The page that leads from each of torch's messages to its causes and their repairs.

The golden cases show which rule raises which message. The words are those of the rules' pages, and
of the accounts that `autofix explain` gives.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from autofix.engine.fixpoint import Options, repair
from autofix.rule import MODIFIED, SECOND_TIME, Rule, load_rules
from autofix.runtime.crashlog.relatives import account_of
from autofix.runtime.messages import errors_in

MESSAGES = (
    MODIFIED,
    SECOND_TIME,
    "a leaf Variable that requires grad is being used in an in-place operation",
    "Output 0 of SplitBackward0 is a view and is being modified inplace",
    "Output 0 of BackwardHookFunctionBackward is a view and is being modified inplace",
    "element 0 of tensors does not require grad and does not have a grad_fn",
    "Can't call numpy() on Tensor that requires grad",
    "Expected to have finished reduction in the prior iteration",
    "Function 'SqrtBackward0' returned nan values",
    "One of the differentiated Tensors appears to not have been used in the graph",
    "Recomputed values for the following tensors have different metadata",
    "optimizer got an empty parameter list, or can't optimize a non-leaf Tensor",
    "Inference tensors cannot be saved for backward",
    "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol",
    "you can only change requires_grad flags of leaf variables",
    "more than one element of the written-to tensor refers to a single memory location",
    "A view was created in no_grad mode and its base has been modified inplace",
    "A view was created in inference mode and is being modified inplace",
    "functions with out=... arguments don't support automatic differentiation",
    "This backward function was compiled with non-empty donated buffers",
    "'NoneType' object has no attribute 'data'",
    "invalid index of a 0-dim tensor",
    "Legacy autograd function with non-static forward method is deprecated",
    "Mismatch in shape: grad_output[0] has a shape of torch.Size([1]) and output[0] has another",
    "backward() got an unexpected keyword argument 'retain_variables'",
    "reinforce() was removed",
    "cuda(async=True): SyntaxError",
)
"""One wording of each error, the most common first."""
_SHOWN_SECTIONS = {
    "The bug": "",
    "Why": "",
    "The repair": "**The repair.**",
    "The wrong cure": "**The wrong cure.**",
}
_HEAD = """\
<!-- `python -m scripts.manual` writes this page from the rules. Edit those instead. -->

# PyTorch's autograd errors: causes and repairs

Find your message below. To find the line in your own code, save the traceback and run
`autofix explain crash.log`; the [guide](guide.md) shows how.
"""


def page(golden: Path) -> str:
    rules = {rule.name: rule for rule in load_rules()}
    raising = _rules_by_error(golden)
    parts = [_HEAD]
    for text in MESSAGES:
        parts += _entry(text, [rules[name] for name in sorted(raising[kind_of(text)])])
    silent = sorted(raising[None] | {name for name, rule in rules.items() if rule.needs_run})
    parts += ["## No error, but the wrong training\n", _links([rules[name] for name in silent])]
    parts += ["# The causes\n", *(_cause(rules[name]) for name in sorted(rules))]
    return "\n".join(parts)


def kind_of(error: str) -> object:
    """A message that `explain` does not recognise is a kind of its own."""
    return next(((each.kind, each.is_about_hook) for each in errors_in(error)), error)


def _rules_by_error(golden: Path) -> dict[object, set[str]]:
    raising: dict[object, set[str]] = defaultdict(set)
    for program in golden.glob("*/*/program"):
        files = {path.relative_to(program).as_posix(): path for path in program.rglob("*.py")}
        texts = {name: path.read_text("utf-8", "replace") for name, path in files.items()}
        for finding in repair(texts, list(texts), Options(seeks_fixes=False)).findings:
            error = finding.error
            quoted = next((each for each in MESSAGES if error and error in each), error)
            raising[quoted and kind_of(quoted)].add(finding.rule)
    return raising


def _entry(text: str, causes: list[Rule]) -> Iterator[str]:
    yield f"## {text}\n"
    account = account_of(errors_in(text)[0])
    # Where one rule is the whole story, its own section says the same at more length.
    if account and not (account.has_rule and causes and not errors_in(text)[0].is_about_hook):
        yield f"{account.meaning}.\n"
        yield f"**The repair.** {account.cure}\n"
        yield f"**The wrong cure.** {account.wrong_cure}\n"
    if causes:
        yield _links(causes)


def _links(rules: list[Rule]) -> str:
    return "".join(f"- {rule.summary} See [{rule.name}](#{rule.name}).\n" for rule in rules)


def _cause(rule: Rule) -> str:
    pieces = re.split(r"^## (.*)\n", rule.page, flags=re.MULTILINE)
    parts = [f"## {rule.name}"]
    for title, text in zip(pieces[1::2], map(str.strip, pieces[2::2]), strict=True):
        if (lead := _SHOWN_SECTIONS.get(title)) is not None:
            parts.append((lead + ("\n\n" if text.startswith("- ") else " ") + text).strip())
    return "\n\n".join(parts) + "\n"
