"""What users' code receives in place of the true value of its work.

Values never leave the process that made them, so a program's own process loads this file too. It imports
only the standard library, and runs on Python 3.8.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple


class Delivery(NamedTuple):
    """What happened to a reply's value on its way. The host works this out, without seeing the value."""

    damage: str | None = None  # "replaced", "outdated", "cut" or "missing"
    replacement: Any = None
    kept: float = 1.0  # the share that is left of a value that was cut
    has_payload: bool = False  # whether the site lets its values be damaged at all
    is_keyed: bool = False  # `deduplicate` keeps the value, to answer a repeat with
    is_repeat: bool = False  # `deduplicate` skipped the work, which an earlier operation had done


class Payloads:
    """Remembers the values that later replies may need: for `stale`, `fallback` and `deduplicate`."""

    def __init__(self) -> None:
        self._last_received: dict[object, Any] = {}
        self._keyed: dict[object, Any] = {}

    def receive(self, subject: object, value: Any, delivery: Delivery) -> Any:
        """The value as it arrives. `subject` says whose it is: the site and the item."""
        if delivery.is_repeat:
            value = self._keyed.get(subject)
        elif delivery.is_keyed:
            self._keyed[subject] = value
        if not delivery.has_payload:
            return value
        if delivery.damage == "outdated":
            value = self._last_received.get(subject, value)
        elif delivery.damage == "cut":
            value = _cut(value, delivery.kept)
        elif delivery.damage is not None:
            value = delivery.replacement
        self._last_received[subject] = value
        return value


def _cut(value: Any, kept: float) -> Any:
    if isinstance(value, Mapping):
        return dict(itertools.islice(value.items(), int(len(value) * kept)))
    try:
        return value[: int(len(value) * kept)]
    except TypeError:
        return None  # a number or an object cannot be truncated, so nothing arrives
