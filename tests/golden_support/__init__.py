"""What the golden tests need: the cases on disk, and a way to run them under real torch."""
