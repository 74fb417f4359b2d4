"""`chaos-sim run`: runs scenarios, judges them, and writes their reports."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from chaos._campaign.results import EXIT_CODES, Results
from chaos._campaign.running.run import item_header, replays, run_scenarios, selected
from chaos._cli import common, progress, reports
from chaos._output import whole_file
from chaos._report.export import tables
from chaos._report.terminal import run as terminal
from chaos._scenario.scenario import Scenario


@click.command("run", short_help="Run scenarios and judge them.")
@common.references_argument
@common.set_option
@common.variant_option
@common.seed_option
@common.seeds_option
@common.plain_option
@common.jobs_option
@common.cluster_option
@common.journal_option
@common.keep_option
@common.json_option
@common.junit_option
@common.markdown_option
@common.html_option
@click.option(
    "--items", "items_path", type=click.Path(path_type=Path), metavar="FILE", help="Write a CSV row per item."
)
@click.option("--verbose", "-v", is_flag=True, help="Show the evidence for every scenario, however many.")
def command(
    references: tuple[str, ...],
    overrides: tuple[str, ...],
    variants: tuple[str, ...],
    seed: tuple[int, ...],
    seeds: int | None,
    plain: bool,
    jobs: int | None,
    cluster: str | None,
    journal: Path | None,
    keep: Path | None,
    json_path: Path | None,
    junit_path: Path | None,
    markdown_path: Path | None,
    html_path: Path | None,
    items_path: Path | None,
    verbose: bool,
) -> int:
    """Run scenarios and judge them; with no argument, the bundled ones."""
    common.prepare_reports(html_path, items_path)
    piped = common.is_stdout(json_path)
    with redirect_stdout(sys.stderr if piped else sys.stdout), progress.shown("running") as count:
        scenarios = common.load_all(references, overrides, plain)
        common.check_outputs(
            [json_path, junit_path, markdown_path, html_path, items_path, journal], scenarios
        )
        chosen = common.chosen_seeds(seed, seeds)
        results = run_scenarios(
            scenarios,
            variants=variants,
            seeds=chosen,
            jobs=jobs,
            cluster=cluster,
            journal=journal,
            keep=keep,
            progress=count,
        )
    reports.in_turn(
        lambda: common.echo(terminal.render(results, verbose), to_stderr=piped),
        lambda: reports.write_json(results, json_path),
        lambda: reports.write_junit(results, junit_path),
        lambda: reports.write_markdown(results, markdown_path),
        lambda: reports.write(items_path, lambda path: _write_items(results, scenarios, variants, path)),
        lambda: reports.write_html(results, html_path),
    )
    return EXIT_CODES[results.verdict]


def _write_items(results: Results, scenarios: list[Scenario], variants: tuple[str, ...], path: Path) -> None:
    ran = [scenario for scenario, _ in selected(scenarios, variants, None)]
    runs = (run for pair in zip(ran, results.scenarios, strict=True) for run in replays(*pair))
    with whole_file(path) as file, redirect_stdout(sys.stderr):  # the replays run the user's code again
        tables.write_csv(file, header := item_header(ran), ())
        for name, outcome in runs:
            columns = {"variant": name, "seed": outcome.seed, **outcome.coded_items()}
            tables.write_columns(file, [columns.get(column, "") for column in header])
