"""The switch that turns autofix's own failures into tracebacks."""

import os

DEBUG_VARIABLE = "AUTOFIX_DEBUG"


def is_debugging() -> bool:
    return bool(os.environ.get(DEBUG_VARIABLE))
