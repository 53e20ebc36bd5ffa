"""What can be read off a project without running it: modules, imports, facts, callers."""
