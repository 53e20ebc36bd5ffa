"""The semantics of Python. Tensors and libraries are left to a `Library`."""
