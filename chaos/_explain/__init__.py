"""Runs a scenario again to learn why it broke: with a trace, beside other variants, and by ablation."""
