"""`chaos-sim schema`: the JSON Schema of a scenario file, for editors."""

import json

import click

from chaos._cli import common
from chaos._scenario.schema import scenario_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    common.echo([json.dumps(scenario_schema(), indent=1)])
