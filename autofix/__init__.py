"""Find and repair PyTorch autograd bugs without running the program."""

__version__ = "0.1.0"


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext autofix`."""
    from importlib import import_module

    import_module("autofix.jupyter.extension").Extension(shell).register()


def unload_ipython_extension(shell: object) -> None:
    """For `%unload_ext autofix` and `%reload_ext autofix`."""
    from importlib import import_module

    import_module("autofix.jupyter.extension").unregister(shell)
