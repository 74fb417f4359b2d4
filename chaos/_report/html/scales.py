"""Puts the same quantity on the same scale in the pictures of a scenario's variants."""

from collections import defaultdict
from collections.abc import Iterable

from chaos._report.html.figures import Figure


def share_scales(figures: Iterable[Figure]) -> None:
    """Gives one range to all the y axes that show the same quantity.

    A panel names that in the key `quantity` of its axis's layout, which Plotly ignores.
    """
    axes: dict[str, list[Figure]] = defaultdict(list)
    peaks: dict[str, float] = defaultdict(float)
    for figure in figures:
        for mark in figure["data"]:
            axis = figure["layout"][mark["yaxis"].replace("y", "yaxis")]
            if quantity := axis.get("quantity"):
                axes[quantity].append(axis)
                peaks[quantity] = max([peaks[quantity], *filter(None, mark["y"])])
    for quantity, alike in axes.items():
        for axis in alike if peaks[quantity] else ():
            axis["range"] = [0, 1.08 * peaks[quantity]]  # with a little room above the peak
