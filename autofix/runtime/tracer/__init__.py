"""The part that runs in the user's interpreter.

It has another name there, so it imports only itself, the standard library and torch.
"""
