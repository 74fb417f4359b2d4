"""Presentation: the terminal, and the files that a run writes."""
