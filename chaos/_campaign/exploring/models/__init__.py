"""Exploring a model: many cheap runs under every sort of fault, and a shrinker that also cuts the system."""
