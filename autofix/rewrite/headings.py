"""Comments that head a whole run of updates, and not only the one right below them."""

from __future__ import annotations

import ast
import re

_GENERAL_WORDS = frozenset(
    {"all", "and", "backprop", "backpropagate", "backpropagation", "backward", "both", "gradient"}
    | {"gradients", "models", "nets", "networks", "optimization", "optimize", "parameters", "pass"}
    | {"step", "the", "train", "update", "updates", "weights"}
)


def is_general(text: str) -> bool:
    """Whether a heading fits any update, as `# Update networks` does and `# Critic` does not."""
    words = re.findall(r"\w+", text.lower())
    return bool(words) and _GENERAL_WORDS.issuperset(words)


def is_general_heading(statement: ast.stmt) -> bool:
    """Whether the statement is a string that stands in for a general heading."""
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return is_general(text)
    return False
