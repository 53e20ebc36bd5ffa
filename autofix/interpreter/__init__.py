"""The semantics of Python, and the state of one run. Tensors are left to a `Library`."""
