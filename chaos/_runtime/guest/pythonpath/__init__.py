"""This folder is put on a run's PYTHONPATH, so that any Python can import `chaos.program`."""

from pathlib import Path

STARTER = Path(__file__).with_name("chaos.py")  # as a script, it starts one of the guest's modules
