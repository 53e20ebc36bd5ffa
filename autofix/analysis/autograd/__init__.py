"""A small model of autograd. It knows nothing of Python syntax or of the torch API."""
