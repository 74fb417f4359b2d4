"""Exploring real code: few runs, each under a fault that clusters really have, aimed at a chosen moment."""
