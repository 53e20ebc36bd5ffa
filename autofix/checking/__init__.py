"""A check of a workspace, from the request to what would be written. Front ends share it."""
