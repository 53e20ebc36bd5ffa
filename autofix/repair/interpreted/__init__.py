"""Evidence from the interpreter: the log of a run, put in terms of syntax."""
