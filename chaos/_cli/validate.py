"""`chaos-sim validate`: loads scenarios without running them."""

import click

from chaos._checks.base import some
from chaos._cli import common, progress
from chaos._report.wording.text import harmless


@click.command("validate")
@common.references_argument
@common.set_option
def command(references: tuple[str, ...], overrides: tuple[str, ...]) -> None:
    """Load scenarios without running them.

    All their mistakes are reported together. Python code that a scenario names is imported.
    """
    with progress.shown("loading"):
        scenarios = common.load_all(references, overrides)
    for scenario in scenarios:
        variants = scenario.variants
        runs = sum(len(variant.seeds) for variant in variants)
        notes = dict.fromkeys(note for variant in variants for note in variant.plan.notes)
        heading = f"{scenario.reference}: ok: {some(len(variants), 'variant')}, {some(runs, 'run')}"
        common.echo(map(harmless, [heading, *(f"  note: {note}" for note in notes)]))
