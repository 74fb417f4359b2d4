"""This folder is put on a run's PYTHONPATH, so that any Python can import `chaos.program`."""
