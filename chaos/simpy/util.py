"""The names of `simpy.util`. They are SimPy's own, and make their events through the environment."""

from simpy.util import start_delayed, subscribe_at

__all__ = ["start_delayed", "subscribe_at"]
