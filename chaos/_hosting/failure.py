"""The exceptions that a failed operation raises in users' code.

This file is also loaded into the user's own process, whose interpreter may lack chaos-sim. So it must import
nothing from the package, and must run on Python 3.8.
"""

from __future__ import annotations


class Failure(Exception):
    """A simulated failure that no policy handled. Left uncaught, it ends the run.

    An operation's work may raise a Failure itself, with only a cause, to fail that attempt.
    """

    def __init__(
        self,
        cause: str = "",
        site: str | None = None,
        item: int | str | None = None,
        resource: int | str | None = None,
    ) -> None:
        super().__init__(cause, site, item, resource)  # SimPy copies an exception from its `args`
        self.cause, self.site, self.item, self.resource = str(cause), site, item, resource

    def __str__(self) -> str:
        parts = (("at", self.site), ("for item", self.item), ("on", self.resource))
        place = " ".join(f"{word} {name}" for word, name in parts if name is not None)
        return f"{self.cause} ({place})" if place else self.cause


class Isolated(Failure):
    """A policy has failed this item alone and reported it. Left uncaught, it ends only its SimPy process."""
