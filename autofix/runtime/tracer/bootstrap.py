"""Becomes `sitecustomize`. Any Python must parse it, if only to say that it is too old."""

import os
import sys


class _RefuseTorch:
    """Ends a Python that is too old to be traced, but only if it is about to train."""

    def __init__(self, note):  # type: (str) -> None
        self._note = note

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> None
        if name == "torch":
            with open(self._note, "w") as note:
                note.write(sys.version.split()[0])
            os._exit(1)  # Nothing could stop this run at its limit.

    find_module = find_spec


if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    _OLDEST_PYTHON = (3, 8)
    if sys.version_info[:2] >= _OLDEST_PYTHON:
        __import__("_autofix_tracer.start").start.install()
    else:
        sys.meta_path.insert(0, _RefuseTorch(os.path.join(_here, "old-python")))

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
