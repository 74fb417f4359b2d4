"""Runs the fuzzer: `python tests/net/cast.py COUNT [FIRST]` tries that many scenarios, from that number on.

A number stands for the same scenario until a declaration changes. For each sort of catch, the shortest
example is printed as a scenario file.
"""

import re
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from net.oracles import ORACLES, Caught
from net.scenarios import Dice

from chaos import InputError
from chaos._campaign.verdict import value_text

_TURNS = [oracle for oracle, share in ORACLES.items() for _ in range(share)]
_MOST_DRAWS = 200


def oracle_of(number):
    return _TURNS[number % len(_TURNS)]


def try_number(number):
    """Raises `Caught`. Draws that the loader refuses are made again."""
    for draw in range(_MOST_DRAWS):
        try:
            return oracle_of(number)(Dice(number * _MOST_DRAWS + draw))
        except InputError as error:
            refusal = error
    raise Caught(f"no scenario could be drawn: {refusal}")


def as_file(document):
    if "policies" in document:
        document = document | {
            "policies": {site: ones for site, ones in document["policies"].items() if ones}
        }
    return "\n".join(["schema = 1", *(f"{key} = {value_text(value)}" for key, value in document.items())])


def described(number, caught):
    why, *documents = caught.args
    return "\n".join([f"# scenario {number}, {oracle_of(number).__name__}: {why}", *map(as_file, documents)])


def main(count, first=0):
    sorts, examples = Counter(), {}
    for number in range(first, first + count):
        try:
            try_number(number)
        except Caught as caught:
            kinds = [document["system"]["kind"] for document in caught.args[1:]]
            sort = (oracle_of(number).__name__, *kinds, re.sub(r"[\d.]+\w*", "", caught.args[0])[:70])
            text = described(number, caught)
            sorts[sort] += 1
            examples[sort] = min(examples.get(sort, text), text, key=len)
    for sort, times in sorts.most_common():
        print(f"# {times:,} like this\n{examples[sort]}\n")
    print(f"{count:,} scenarios, {sorts.total():,} caught")
    return bool(sorts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
