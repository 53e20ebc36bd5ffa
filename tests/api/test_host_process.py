"""The Python API changes no setting of the process that calls it."""

import subprocess
import sys

from command_line import BUG, write


def test_the_engine_leaves_its_host_as_it_was(folder):
    write({"a.py": BUG})
    host = """if True:
        import gc, sys
        from autofix.api import check
        gc.disable = gc.freeze = gc.unfreeze = gc.collect = None
        before = sys.getrecursionlimit()
        assert check(".").findings and sys.getrecursionlimit() == before
    """
    subprocess.run([sys.executable, "-c", host], check=True)
