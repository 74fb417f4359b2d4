"""Starts and tracks a run's process trees, and crashes and restarts its main command."""
