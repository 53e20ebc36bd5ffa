"""From a pasted traceback to what it proves, and to the findings that fit it."""
