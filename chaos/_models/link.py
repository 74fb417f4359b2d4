"""The setting `shared_bandwidth`: one network link, whose bandwidth all transfers and checkpoints share."""

from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.link import Link
from chaos._engine.plan import Plan, per_plan
from chaos._settings import POSITIVE_BYTES, Setting, Table

SHARED_BANDWIDTH = Setting(
    "shared_bandwidth",
    POSITIVE_BYTES,
    None,
    "per second, split equally among the transfers and saves under way; `bandwidth` still caps each",
)


def share(kernel: Kernel, settings: Table) -> None:
    """Gives the kernel its link, if the settings ask for one."""
    if settings["shared_bandwidth"] is not None:
        kernel.link = Link(kernel, settings["shared_bandwidth"], settings.get("bandwidth"))


@per_plan
def other_settings(plan: Plan) -> Table:
    """The system's settings without `shared_bandwidth`, which goes to the kernel and not to the model."""
    return {name: value for name, value in plan.settings.items() if name != SHARED_BANDWIDTH.name}
