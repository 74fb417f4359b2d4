"""Runs, sweeps and searches. Nothing here prints."""
