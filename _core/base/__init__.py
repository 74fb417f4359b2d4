"""Data structures and keyed randomness. Nothing here knows of faults or systems."""
