import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from chaos._campaign.results import EXIT_CODES
from chaos._campaign.run import ITEM_COLUMNS, item_columns, run_scenarios
from chaos._cli import common
from chaos._output import whole_file
from chaos._report import tables, terminal


@click.command("run")
@common.references_argument
@common.set_option
@common.variant_option
@common.seed_option
@common.seeds_option
@common.jobs_option
@common.cluster_option
@common.journal_option
@common.json_option
@click.option(
    "--items", "items_path", type=click.Path(path_type=Path), metavar="FILE", help="Write a CSV row an item."
)
@click.option("--verbose", "-v", is_flag=True, help="Show the evidence for every scenario, however many.")
def command(
    references: tuple[str, ...],
    overrides: tuple[str, ...],
    variants: tuple[str, ...],
    seed: tuple[int, ...],
    seeds: int | None,
    jobs: int | None,
    cluster: str | None,
    journal: Path | None,
    json_path: Path | None,
    items_path: Path | None,
    verbose: bool,
) -> int:
    """Run scenarios and judge them; with no argument, the bundled ones."""
    piped = common.is_stdout(json_path)
    with redirect_stdout(sys.stderr if piped else sys.stdout), common.progress_bar() as progress:
        scenarios = common.load_all(references, overrides)
        common.check_outputs([json_path, items_path, journal], scenarios)
        chosen = common.chosen_seeds(seed, seeds)
        results = run_scenarios(
            scenarios,
            variants=variants,
            seeds=chosen,
            jobs=jobs,
            cluster=cluster,
            journal=journal,
            progress=progress,
        )
    common.echo(terminal.render(results, verbose), to_stderr=piped)
    if piped:
        common.echo([tables.json_text(results).rstrip()])
    elif json_path:
        with whole_file(json_path) as file:
            file.write(tables.json_text(results))
    if items_path:
        ran = [
            scenario
            for scenario in scenarios
            if not variants or {one.name for one in scenario.variants} & set(variants)
        ]
        runs = (run for pair in zip(ran, results.scenarios, strict=True) for run in item_columns(*pair))
        with whole_file(items_path) as file:
            tables.write_csv(file, ITEM_COLUMNS, (row for run in runs for row in tables.column_rows(run)))
    return EXIT_CODES[results.verdict]
