"""Developer scripts. Run them from the root, as `python -m scripts.NAME`."""
