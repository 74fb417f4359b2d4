"""Finds a spreadsheet's summary rows, such as "Total" and "Average", so that they are not read as items.

A real task may have such a name, so a row counts as a summary only if its value matches the other rows.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from chaos._workloads.column import Column, Floats, Mask

REASON = "a total or an average of other rows"
_STATISTICS: dict[str, Callable[[Floats], float]] = {
    word: statistic
    for words, statistic in (
        ("sum", np.sum),
        ("average avg mean", np.mean),
        ("median", np.median),
        ("min minimum", np.min),
        ("max maximum", np.max),
        ("count", len),
    )
    for word in words.split()
}
_WORDS = ["", "total", *_STATISTICS]
_TOTAL = re.compile(r"(?i)\W*+(?:grand |sub-?)?totals?\b|.* (?:sub-?)?total\W*$")  # also "January Total"
_OTHER = re.compile(rf"(?i)\W*+(?:grand )?({'|'.join(_STATISTICS)})\b")
# At most this many labelled rows at the top of the table, and at its end, are checked as statistics.
_MOST_AT_AN_END = 12


def label(text: str) -> str:
    """The statistic that the text names, or ""."""
    return "total" if _TOTAL.match(text) else found[1].lower() if (found := _OTHER.match(text)) else ""


def find(texts: Iterable[Column], durations: Callable[[], Floats], rounding_s: float) -> tuple[Mask, Mask]:
    """Returns two masks: the summary rows, and the rows labelled "total" whose value is not a sum.

    A total may be anywhere, and may sum all rows or the group just above or below it. Any other statistic
    must cover all rows, and be at the end of the table, or at the top beside a total.

    `texts` are the columns that may hold a label. A value may be off by 0.1%, and a mean also by
    `rounding_s`.
    """
    words = np.maximum.reduce(
        [one.by_shape(lambda text: _WORDS.index(label(text)), np.uint8) for one in texts]
    )
    labelled, is_total = words > 0, words == _WORDS.index("total")
    found = np.zeros(len(words), bool)
    if not labelled.any() or labelled.all():
        return found, found
    stated, rows = durations(), np.arange(len(words))
    top, end = rows[: labelled.argmin()], rows[len(rows) - labelled[::-1].argmin() :]
    ends = [*top[: _MOST_AT_AN_END * is_total[top].any()], *end[-_MOST_AT_AN_END:]]
    is_item = ~is_total & ~np.isnan(stated)
    # Running sums and counts of the rows above each total. A group's sum and count are differences of these.
    sums, counts = np.cumsum([np.where(is_item, stated, 0), is_item], axis=1)[:, is_total]
    is_item[ends] = False
    items = stated[is_item]
    if not len(items):
        return is_total & np.isnan(stated), found

    def agrees(sum_s: Floats | float) -> Mask:
        return np.asarray(np.isclose(stated[is_total], sum_s, rtol=1e-3))

    is_grand = agrees(items.sum()) | np.isnan(stated[is_total])
    fewest = 1 if is_grand.any() else 2  # a group of one row could match by chance
    above = agrees(np.diff(sums, prepend=0)) & (np.diff(counts, prepend=0) >= fewest)
    below = agrees(np.diff(sums, append=items.sum())) & (np.diff(counts, append=len(items)) >= fewest)
    found[is_total] = is_grand | above | below
    for row in ends:
        if statistic := _STATISTICS.get(_WORDS[words[row]]):
            slack_s = rounding_s * (statistic is np.mean) + stated[row] / 1000
            found[row] = not abs(stated[row] - statistic(items)) > slack_s  # an empty cell agrees too
    return found, is_total & ~found
