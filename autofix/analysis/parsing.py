"""Turns text into a syntax tree whose positions are those of the text."""

from __future__ import annotations

import ast
import warnings


class UnparsableError(Exception):
    """The text is no Python that can be analysed; the message says why."""


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old sources are full of invalid escapes
            return ast.parse(text)
    except SyntaxError as error:
        raise UnparsableError(f"syntax error at line {error.lineno}: {error.msg}") from error
    except ValueError as error:
        raise UnparsableError(str(error)) from error
    except (RecursionError, MemoryError) as error:
        raise UnparsableError("nested too deeply to parse") from error
