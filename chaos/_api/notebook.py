"""Tables that display well in a notebook."""

import html
from collections.abc import Iterable
from typing import Any

from chaos._campaign.running.run import Row

_MOST_ROWS = 60  # a notebook displays no more rows of a table than this


class Rows(list[Row]):
    """A list of dicts, which `pandas.DataFrame` takes as it is."""

    def _repr_html_(self) -> str:
        names = list(dict.fromkeys(name for row in self for name in row))
        lines = [_line("th", names), *(_line("td", map(row.get, names)) for row in self[:_MOST_ROWS])]
        rest = f"<p>The first {_MOST_ROWS} of {len(self):,} rows.</p>" * (len(self) > _MOST_ROWS)
        return f"<table>{''.join(lines)}</table>{rest}"


def _line(tag: str, cells: Iterable[Any]) -> str:
    texts = ("" if one is None else f"{one:.6g}" if isinstance(one, float) else str(one) for one in cells)
    return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"


def preformatted(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"
