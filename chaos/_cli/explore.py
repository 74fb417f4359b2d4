"""`chaos-sim explore`: searches for faults that break a scenario, shrinks them and writes the reports."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import click

from chaos._campaign.exploring.explore import RUNS, SHRINK_RUNS, explore_scenario
from chaos._campaign.exploring.finding_files import prepare_folder
from chaos._campaign.results import EXIT_CODES
from chaos._campaign.search_results import ExploreResults
from chaos._cli import common, progress, reports
from chaos._report.terminal import explore as report
from chaos._scenario.document import parse_value


@click.command("explore")
@common.reference_argument
@click.option(
    "--runs", type=int, metavar="N", help=f"Runs to search with.  [default: {RUNS}, unless --time is given]"
)
@click.option(
    "--time", "time_text", metavar="DURATION", help="Real time to search and shrink for, such as 10m."
)
@click.option("--sites", multiple=True, metavar="S,...", help="Add faults only at these sites.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FOLDER", help="Write each failure here, shrunk."
)
@click.option(
    "--shrink-runs",
    type=int,
    default=SHRINK_RUNS,
    show_default=True,
    metavar="N",
    help="Runs to shrink each failure with.",
)
@click.option(
    "--search-seed", type=common.SEED, default=0, metavar="N", help="Another seed tries other faults."
)
@common.set_option
@common.variant_option
@common.seed_option
@common.seeds_option
@common.plain_option
@common.jobs_option
@common.cluster_option
@common.journal_option
@common.json_option
@common.html_option
@common.junit_option
@common.markdown_option
def command(
    reference: str,
    runs: int | None,
    time_text: str | None,
    sites: tuple[str, ...],
    out: Path | None,
    shrink_runs: int,
    search_seed: int,
    overrides: tuple[str, ...],
    variants: tuple[str, ...],
    seed: tuple[int, ...],
    seeds: int | None,
    plain: bool,
    jobs: int | None,
    cluster: str | None,
    journal: Path | None,
    json_path: Path | None,
    html_path: Path | None,
    junit_path: Path | None,
    markdown_path: Path | None,
) -> int:
    """Search for faults that break a scenario, and shrink them.

    Exits 1 if it finds something. Each file that it writes is a scenario on which `run` exits 1.
    """
    piped = common.is_stdout(json_path)
    searching = ExitStack()

    def present(results: ExploreResults, problems: list[str]) -> None:
        """Prints the results and writes the reports, also after an interrupted search."""
        searching.close()  # ends the progress line and the redirection of standard output
        try:
            common.echo(report.render(results), to_stderr=piped)
        finally:  # write the files even if the terminal has hung up
            reports.in_turn(
                lambda: reports.write_json(results, json_path),
                lambda: reports.write_markdown(results, markdown_path),
                lambda: reports.write_junit(results, junit_path),
                lambda: reports.write_html(results, html_path),
                problems=problems,
            )

    with searching:
        searching.enter_context(redirect_stdout(sys.stderr if piped else sys.stdout))
        count = searching.enter_context(
            progress.shown("searching", "runs" if time_text is None else "seconds")
        )
        scenario = common.load_one(reference, overrides, plain)
        if out is not None:
            prepare_folder(out)  # first, since the other outputs may be meant to go in it
        common.check_outputs([json_path, html_path, junit_path, markdown_path, journal], [scenario])
        common.prepare_reports(html_path)
        results, problems = explore_scenario(
            scenario,
            runs=runs,
            time=None if time_text is None else parse_value(time_text),
            shrink_runs=shrink_runs,
            sites=sites,
            variants=variants,
            seeds=common.chosen_seeds(seed, seeds),
            search_seed=search_seed,
            out=out,
            jobs=jobs,
            cluster=cluster,
            journal=journal,
            progress=count,
            on_interruption=present,
        )
    present(results, problems)
    return EXIT_CODES[results.verdict]
