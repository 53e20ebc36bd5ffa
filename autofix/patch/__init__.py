"""Unified diffs. Importing a module of this package loads unidiff or rapidfuzz."""
