"""Pins what a program would draw from the operating system: `random`, `uuid`, `secrets`, NumPy's seeds."""

from __future__ import annotations

import os
import random
from typing import Any


def install(seed: int) -> None:
    entropy = random.Random(f"entropy {seed}")
    real_seed = random.Random.seed

    def urandom(size: int) -> bytes:
        return entropy.getrandbits(8 * size).to_bytes(size, "little") if size else b""

    def seed_from_entropy(generator: random.Random, a: Any = None, version: int = 2) -> None:
        real_seed(generator, entropy.getrandbits(128) if a is None else a, version)

    vars(os)["urandom"] = vars(random)["_urandom"] = urandom
    setattr(random.Random, "seed", seed_from_entropy)  # noqa: B010
    vars(random)["seed"] = vars(random)["_inst"].seed
    random.seed(seed)
    # Else every forked worker would draw the same names as its parent.
    os.register_at_fork(after_in_child=lambda: entropy.seed(os.getpid()), after_in_parent=entropy.random)


def pin_uuid() -> None:
    """`uuid4` reads `os.urandom`. `uuid1` is left to make do with `time` and `random`."""
    import uuid

    vars(uuid).update(_generate_time_safe=None, _node=0x010000000001, _load_system_functions=lambda: None)
