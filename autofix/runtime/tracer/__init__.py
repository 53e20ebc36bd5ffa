"""The part that runs in the user's interpreter.

It is copied there under another name, so it imports only itself, the standard library and torch.
"""
