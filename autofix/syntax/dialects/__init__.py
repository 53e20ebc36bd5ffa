"""Syntax that the running Python rejects: Python 2's, a later Python's, and IPython's.

Each piece is overwritten with valid syntax of the same size, so no other code changes its place.
"""
