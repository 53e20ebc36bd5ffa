"""Whether an edit keeps what a program trains: proved, unproved or refuted."""
