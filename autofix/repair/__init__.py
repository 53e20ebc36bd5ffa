"""Proposing repairs, and checking them by analysing the result."""
