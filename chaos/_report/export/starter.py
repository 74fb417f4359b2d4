"""What `new` prints: a commented scenario, made from a kind's declarations."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from chaos._campaign.verdict import value_text
from chaos._engine.kind import Kind
from chaos._scenario.variant import SCHEMA
from chaos._settings import Setting

_TEMPLATES = Path(__file__).parent / "templates"
_COMMENT_COLUMN = 36


def starter(kind: Kind) -> str:
    """The kinds that run the user's code have a written starter, which goes with `starter_code`."""
    written = _TEMPLATES / f"{kind.name}.toml"
    return written.read_text("utf-8").rstrip() if written.exists() else "\n".join(_derived(kind))


def starter_code(kind: Kind) -> str | None:
    written = next(_TEMPLATES.glob(f"{kind.name}.*.txt"), None)
    return written.read_text("utf-8").rstrip() if written else None


def _derived(kind: Kind) -> Iterator[str]:
    site = next(site for site in kind.sites if site.main)
    yield f"# A scenario for {kind.summary}."
    yield "# Run it with `chaos-sim run FILE`, and see why a variant breaks with `chaos-sim explain FILE`."
    yield ""
    yield f"schema = {SCHEMA}"
    yield f'title = "A failed {site.name} must not end the run"'
    yield _line("seeds = 10", "each variant runs on seeds 0 to 9")
    yield ""
    yield _line("[system]", "the values shown are the defaults")
    yield f'kind = "{kind.name}"'
    yield from _commented(kind.settings)
    yield ""
    yield "[workload]"
    yield from _commented(kind.workload_settings)
    if kind.reads_files:
        yield _line('# file = "jobs.csv"', "in place of the above: SWF, sacct output, WfFormat or CSV")
    yield ""
    yield _line("[faults.flaky]", "the name is yours; `chaos-sim describe faults` has all the keys")
    yield _line(f'site = "{site.name}"', f"one of {', '.join(one.name for one in kind.sites)}")
    yield _line('effect = "fail"', f"here, one of {', '.join(site.effects)}")
    yield 'message = "connection reset"'
    yield _line("rate = 0.05", 'or items = [3, 4], nth = [1], every = "10m", during = ["1m", "2m"]')
    yield ""
    yield "# A list for each site, consulted in order. A failure that none handles ends the run."
    yield _line("[policies]", "`chaos-sim describe policies`")
    yield f'{site.name} = [{{ kind = "retry", attempts = 8, backoff = "1s" }}, {{ kind = "isolate" }}]'
    yield ""
    yield _line("[checks]", "more are on by default; `chaos-sim describe checks`")
    yield _line("bounds = { failed = { max = 0 } }", "any metric can have a min and a max")
    yield ""
    yield "# A variant overlays all of the above."
    yield "[variants.unprotected]"
    yield f"policies.{site.name} = []"
    yield _line('expect = ["completes"]', "passes only if this check is violated")
    yield ""
    yield "[variants.resilient]"


def _commented(settings: Iterable[Setting]) -> Iterator[str]:
    for setting in settings:
        value = "..." if setting.default is None else value_text(setting.default, bare=False)
        yield _line(f"# {setting.name} = {value}", setting.doc)


def _line(code: str, comment: str) -> str:
    return f"{code:<{_COMMENT_COLUMN - 2}}  # {comment}"
