"""The process trees of a run, and the command among them."""
