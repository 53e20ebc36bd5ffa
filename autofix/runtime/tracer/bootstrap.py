"""Becomes `sitecustomize`. Any Python must parse it, if only to say that it is too old."""

import os
import sys

if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    _OLDEST_PYTHON = (3, 8)
    if sys.version_info[:2] >= _OLDEST_PYTHON:
        __import__("_autofix_tracer.start").start.install()
    else:
        with open(os.path.join(_here, "old-python"), "w") as _note:
            _note.write(sys.version.split()[0])
        os._exit(1)  # Nothing could stop this run at its limit.

    # Hand over to the sitecustomize that this one shadows.
    sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]
    _own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if "sitecustomize" not in str(_error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _own)
