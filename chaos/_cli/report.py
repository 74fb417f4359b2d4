"""`chaos-sim report`: writes HTML, JUnit or Markdown reports from a saved JSON result."""

from pathlib import Path

import click

from chaos._cli import common, reports
from chaos._errors import InputError
from chaos._report.export.saved import read_result


@click.command("report")
@click.argument("result_path", type=click.Path(path_type=Path), metavar="RESULT.json")
@common.html_option
@common.junit_option
@common.markdown_option
@click.option("--run-code", is_flag=True, help="For the charts, run the Python code that the result names.")
def command(
    result_path: Path,
    html_path: Path | None,
    junit_path: Path | None,
    markdown_path: Path | None,
    run_code: bool,
) -> None:
    """Make reports from the JSON that run, sweep or explore saved.

    The charts replay a run of each variant. Where that cannot be done, the page says why and shows the rest.
    """
    paths = [path for path in (html_path, junit_path, markdown_path) if path]
    if not paths:
        raise InputError("name a report to write: --html FILE, --junit FILE or --markdown FILE")
    result = read_result(result_path)
    if result_path.resolve() in (path.resolve() for path in paths):
        raise InputError(f"{result_path}: is the result, and would be overwritten")
    common.check_outputs(paths)
    reports.in_turn(
        lambda: reports.write_junit(result, junit_path),
        lambda: reports.write_markdown(result, markdown_path),
        lambda: reports.write_html(result, html_path, run_code),
    )
