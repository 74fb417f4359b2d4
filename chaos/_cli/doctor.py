"""`chaos-sim doctor`: reports which kernel features this machine offers, and how each affects runs."""

import platform
from collections.abc import Iterator

import click

import chaos
from chaos._cli import common
from chaos._report.terminal.layout import hanging
from chaos._runtime.supervisor.client import this_host, why_unavailable


@click.command("doctor")
def command() -> int:
    """Say what this machine allows, and what follows from it.

    The exit code is 1 if real code cannot run here. Models run anywhere.
    """
    machine = f"{platform.system()} {platform.release()} on {platform.machine()}"
    common.echo([f"chaos-sim {chaos.__version__}, Python {platform.python_version()}, {machine}"])
    common.echo(hanging(list(_findings())))
    return 1 if why_unavailable() else 0


def _findings() -> Iterator[tuple[str, str]]:
    """Yields each feature's name, with "yes" or "no" and the consequence for the user."""
    yield "models", "yes"
    if reason := why_unavailable():
        yield "real code", f"no: {reason}. Workflows, programs and `exec` run in a Linux container."
        return
    yield "real code", "yes: workflows, programs and `exec`"
    host = this_host()
    for name, is_allowed, if_so, if_not in (
        (
            "namespaces",
            host.namespaces,
            "process ids are the same in every run",
            "they are refused, or would hide your other groups. Runs are kept apart all the same, but a "
            "program that uses its process id may not repeat",
        ),
        (
            "fixed addresses",
            host.fixed_addresses,
            "objects lie at the same addresses in every run",
            "address randomisation cannot be turned off. An order that follows from addresses may not "
            "repeat, so a difference in outputs is confirmed by more runs before it counts",
        ),
        (
            "pidfd_getfd",
            host.fast_descriptors,
            "calls on sockets run at full speed",
            "calls on sockets take about twice as long, and results are the same",
        ),
    ):
        yield name, f"yes: {if_so}" if is_allowed else f"no: {if_not}"
