"""The link that a system's transfers and saves share."""

from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.link import Link
from chaos._settings import POSITIVE_BYTES, Setting, Table

SHARED_BANDWIDTH = Setting(
    "shared_bandwidth",
    POSITIVE_BYTES,
    None,
    "a second, split equally among the transfers and saves under way; `bandwidth` still caps each",
)


def share(kernel: Kernel, settings: Table) -> Table:
    """Gives the kernel its link, if the settings ask for one. Returns the other settings."""
    if settings["shared_bandwidth"] is not None:
        kernel.link = Link(kernel, settings["shared_bandwidth"], settings.get("bandwidth"))
    others = dict(settings)
    del others["shared_bandwidth"]
    return others
