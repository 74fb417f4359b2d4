"""Keeps a report from quoting the same output, or giving the same note, twice."""

import itertools
from collections.abc import Iterable, Iterator


def is_quoted(line: str) -> bool:
    """Whether a line of evidence is a line of the program's own output."""
    return line.startswith(" ") and line.lstrip().startswith("| ")


def once(lines: Iterable[str], seen: set[str], instead: str = "(the same output as above)") -> Iterator[str]:
    """Yields the lines of evidence, without the quotations and notes in `seen`. Adds the others to `seen`.

    A quotation is a block of the program's own output. One that is left out is replaced by the text
    `instead`, unless that is empty.
    """
    for is_quotation, group in itertools.groupby(lines, is_quoted):
        own = list(group)
        texts = [line.strip() for line in own]
        if not is_quotation:
            yield from (line for line, text in zip(own, texts, strict=True) if text not in seen)
        elif not seen.issuperset(texts):
            yield from own
        elif instead:
            yield own[0].partition("|")[0] + instead
        seen.update(text for text in texts if is_quotation or text.startswith("note: "))
