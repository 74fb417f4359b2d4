"""The Python client of the supervisor, a C program in `_core/supervisor/`.

This package knows nothing of the simulation kernel: world.py joins the two.
"""
