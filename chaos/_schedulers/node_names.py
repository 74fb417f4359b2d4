"""Default node names (`node001` onwards), and conversion to and from host lists such as `node[001-004]`."""

import itertools
from collections.abc import Iterable

from chaos import _hostlist

_MOST_HOSTS = 65_536


def usual_name(node: int) -> str:
    return f"node{node + 1:03}"


def expanded(text: str) -> list[str]:
    """The names in a host list. Raises ValueError if the text is malformed."""
    return _hostlist.expand(text, _MOST_HOSTS)


def folded(names: Iterable[str]) -> str:
    """Compresses names into a host list, keeping their order: `n1,n2,n3,n7` becomes `n[1-3,7]`."""
    entries = []
    parts = [(stem := name.rstrip("0123456789"), name[len(stem) :]) for name in names]
    # A number of more than 18 digits stays as it is, since `expanded` could not read it back.
    for (stem, is_numbered), members in itertools.groupby(
        parts, lambda part: (part[0], 0 < len(part[1]) < 19)
    ):
        numbers = [number for _, number in members]
        if is_numbered and numbers[1:]:
            entries.append(f"{stem}[{ranges(numbers)}]")
        else:
            entries += [stem + number for number in numbers]
    return ",".join(entries)


def ranges(numbers: Iterable[int | str]) -> str:
    """Numbers as ranges such as `1-3,7`, in the order given. A number given as text keeps its zeros."""
    pieces = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: int(pair[1]) - pair[0]):
        first, *more = (number for _, number in pairs)
        pieces.append(f"{first}-{more[-1]}" if more else str(first))
    return ",".join(pieces)
