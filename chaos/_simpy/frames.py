"""Inspects the generator stack of a suspended SimPy process."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import simpy


def generators_of(process: simpy.Process) -> Iterator["GeneratorType[Any, Any, Any]"]:
    """The process's generator, then the one that it runs by `yield from`, and so on."""
    generator: Any = process._generator
    while isinstance(generator, GeneratorType) and generator.gi_frame is not None:
        yield generator
        generator = generator.gi_yieldfrom
