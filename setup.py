"""With AUTOFIX_COMPILE=1, a build compiles the interpreter. All else is in pyproject.toml."""

import os
from importlib.util import find_spec
from pathlib import Path

from setuptools import setup

COMPILED = (
    "domain/*.py",
    "interpreter/*.py",
    "libraries/pytorch/*.py",
    "analysis/standings.py",
    "index/function_facts.py",
    "index/plain_values.py",
    "index/sites.py",
)
COMPILER = "mypy>=2.5,<2.6"
"""Compiled code checks the types that mypy infers, and those change between its releases."""

if os.environ.get("AUTOFIX_COMPILE") != "1":
    setup()
elif find_spec("mypyc") is None:
    setup(setup_requires=[COMPILER])  # pip asks first what the build needs
else:
    from mypyc.build import mypycify

    paths = sorted(path for pattern in COMPILED for path in Path("autofix").glob(pattern))
    modules = [str(path) for path in paths if path.name != "__init__.py"]
    # The build's environment has none of the dependencies, which the interpreter does not use.
    flags = ["--ignore-missing-imports", "--follow-imports=silent"]
    setup(ext_modules=mypycify([*flags, *modules], opt_level="2", debug_level="0"))
