"""Edits that may cure a hazard, each written once from `Evidence`. None decides if it is safe."""
