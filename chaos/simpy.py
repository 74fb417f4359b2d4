"""SimPy models under faults. See docs/models.md."""

from chaos._hosting.failure import Failure, Isolated
from chaos._simpy.environment import Environment

__all__ = ["Environment", "Failure", "Isolated"]
