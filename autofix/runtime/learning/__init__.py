"""What learns in a run: a table by module, and findings for what cannot be meant."""
