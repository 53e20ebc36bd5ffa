"""Findings, hazards and their places: plain data."""
