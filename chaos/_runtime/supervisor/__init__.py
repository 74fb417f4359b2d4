"""The Python side of the supervisor, whose C is in `_core/supervisor/`. It knows nothing of the kernel."""
