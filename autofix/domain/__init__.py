"""What a run computes with: values, storage, the autograd graph, and assumptions."""
