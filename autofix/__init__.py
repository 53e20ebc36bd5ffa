"""Find and repair PyTorch autograd bugs without running the program."""

__version__ = "0.1.0"
