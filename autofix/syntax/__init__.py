"""Text to syntax trees, in old and new dialects of Python."""
