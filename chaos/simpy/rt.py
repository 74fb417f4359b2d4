"""The names of `simpy.rt`, with the compiled classes in place of SimPy's."""

from chaos._simpy.real_time import RealtimeEnvironment

__all__ = ["RealtimeEnvironment"]
