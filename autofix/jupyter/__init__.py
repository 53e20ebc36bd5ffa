"""`%load_ext autofix`: the cause and the repair, under a cell's traceback."""
