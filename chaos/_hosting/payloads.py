"""Alters the value that an operation returns to users' code, as faults and policies require.

Values never leave the process that made them, so this file is also loaded into the user's own process. It
must import only the standard library, and must run on Python 3.8.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple


class Delivery(NamedTuple):
    """Instructions from the host on how to alter a returned value. The host never sees the value itself."""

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
        """The value that the caller gets.

        `subject` identifies the site and item, as the key for remembered values.
        """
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
