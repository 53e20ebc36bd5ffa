"""Watching what learns. It gathers facts, and `autofix.runtime.learning` judges them."""
