"""`sweep`: runs a grid of settings, and searches one setting for the point at which a variant breaks."""
