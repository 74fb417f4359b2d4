"""SimPy models under faults. See docs/models.md."""

from chaos._hosting.vocabulary import Failure, Isolated
from chaos._simpy.environment import Environment

__all__ = ["Environment", "Failure", "Isolated"]
