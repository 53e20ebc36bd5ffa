"""Runs of a project's entries, and the hazards that they show."""
