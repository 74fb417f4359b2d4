"""Simulate schedulers, batch systems, streams and pipelines under faults, and judge their policies."""

__version__ = "1.0.0"
