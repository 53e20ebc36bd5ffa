"""Bugs that are planted in real packages, and labelled by torch."""
