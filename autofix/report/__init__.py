"""Present findings to people and to programs. Nothing here does I/O."""
