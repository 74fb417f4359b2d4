"""The names of `simpy.exceptions`. They are SimPy's own."""

from simpy.exceptions import Interrupt, SimPyException

__all__ = ["Interrupt", "SimPyException"]
