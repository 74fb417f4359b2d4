"""The compiled systems."""
