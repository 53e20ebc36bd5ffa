"""Find and repair PyTorch autograd bugs without running the program."""

__version__ = "0.1.0"


def watch(passes: int = 200) -> None:
    """Trace this process's next backward passes, and say on standard error what is wrong."""
    import sys
    from importlib import import_module

    import_module("autofix.watching").watch(passes, sys._getframe(1).f_code.co_filename)


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext autofix`."""
    from importlib import import_module

    import_module("autofix.jupyter.extension").extension_of(shell)


def unload_ipython_extension(shell: object) -> None:
    """For `%unload_ext autofix` and `%reload_ext autofix`."""
    from importlib import import_module

    import_module("autofix.jupyter.extension").unregister(shell)
