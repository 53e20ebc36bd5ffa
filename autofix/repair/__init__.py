"""Edits that may cure a hazard. None of them decides whether it is safe."""
