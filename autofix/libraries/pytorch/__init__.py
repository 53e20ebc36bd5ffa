"""The semantics of torch: its API, in terms of the autograd model."""
