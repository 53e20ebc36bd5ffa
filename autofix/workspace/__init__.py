"""The user's files: finding, decoding and safely writing them."""
