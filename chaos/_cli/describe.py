"""`chaos-sim describe`: the settings of a kind, a policy or a scenario."""

import os

import click

from chaos._cli import common, completion
from chaos._engine import KINDS, kind_named
from chaos._errors import InputError, unknown
from chaos._report.terminal import reference
from chaos._scenario.find import bundled
from chaos._scenario.policies import POLICIES


@click.command("describe")
@click.argument(
    "subject",
    required=False,
    metavar="[KIND | TOPIC | POLICY | FILE | NAME]",
    shell_complete=completion.names(lambda: [*KINDS, *reference.TOPICS, *POLICIES]),
)
@common.set_option
def command(subject: str | None, overrides: tuple[str, ...]) -> None:
    """Show a system's settings, sites and metrics.

    The topics are faults, policies, checks and distributions. For a scenario, this shows each variant
    as it loads, and the sites that its own code declares. With no argument, it shows a file's keys.
    """
    word = (subject or "").lower()
    if subject is None:
        common.echo(reference.overview())
    elif word in KINDS:
        common.echo(reference.describe_kind(kind_named(word)))
    elif word in reference.TOPICS:
        common.echo(reference.TOPICS[word]())
    elif word in POLICIES:
        common.echo(reference.describe_policy(word))
    elif os.path.exists(subject) or os.sep in subject or word.endswith(".toml") or subject in bundled(True):
        common.echo(reference.describe_scenario(common.load_one(subject, overrides)))
    else:
        raise InputError(unknown("subject", subject, [*KINDS, *reference.TOPICS, *POLICIES, *bundled(True)]))
