"""`run`: runs every variant of some scenarios on every seed."""
