"""What torch, numpy, the standard library and the frameworks do."""
