"""What a run computes with: values, storage, and the autograd graph."""
