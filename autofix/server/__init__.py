"""`autofix server`: findings and fixes for an editor, as people type."""
