"""Reads and validates scenario files, and turns each variant into an immutable `Plan`."""
