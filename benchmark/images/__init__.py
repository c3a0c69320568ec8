"""A user's image files: finding, decoding, pairing and fitting them. Nothing here needs torch."""
