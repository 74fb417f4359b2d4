"""SimPy models under faults. See docs/models.md."""

from chaos._systems.simpy.environment import Environment
from chaos._vocabulary import Failure, Isolated

__all__ = ["Environment", "Failure", "Isolated"]
