"""The names of `simpy.util`. They are SimPy's own functions, which work with the compiled environment."""

from simpy.util import start_delayed, subscribe_at

__all__ = ["start_delayed", "subscribe_at"]
