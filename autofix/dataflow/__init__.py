"""What holds on all paths of a program, read from its source and with no run."""
