"""`explore`: searches for faults that break a scenario, and shrinks each to a small example."""
