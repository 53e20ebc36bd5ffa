"""Edits of source text that change no other byte."""
