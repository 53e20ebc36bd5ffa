"""Unified diffs, as text and without I/O. Most modules here load unidiff or rapidfuzz."""
