"""What `new` gives: a commented scenario for a kind, or a copy of a bundled one."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from chaos import _imports
from chaos._campaign.verdict import value_text
from chaos._engine import KINDS, kind_named
from chaos._engine.kind import Kind
from chaos._scenario.variant import SCHEMA
from chaos._settings import Setting

_TEMPLATES = Path(__file__).parent / "templates"
_COMMENT_COLUMN = 36  # where the comment at the end of a generated line starts
NAMES = list(dict.fromkeys([*KINDS, *sorted(path.stem for path in _TEMPLATES.glob("*.toml"))]))


class Start(NamedTuple):
    """A scenario's text, and the text of each file that it needs, by path from the scenario's folder."""

    scenario: str
    files: dict[str, str]


def starter(name: str) -> Start:
    """The starter scenario for a kind: its file in templates/, or else one generated from its settings.

    A template may have code beside it, in NAME.*.txt. The code is saved under the file name that follows "--
    code >" in the template's comments.
    """
    if not (written := _TEMPLATES / f"{name}.toml").exists():
        return Start("\n".join(_derived(kind_named(name))) + "\n", {})
    text = written.read_text("utf-8")
    named, code = re.search(r"--code > ([\w.-]*\w)", text), next(_TEMPLATES.glob(f"{name}.*.txt"), None)
    return Start(text, {named[1]: code.read_text("utf-8")} if named and code else {})


def copy_of(path: Path) -> Start:
    """A copy of a bundled scenario, with each file that a word in it names.

    The scenario is not loaded, since what it runs may not be installed.
    """
    text, folder = path.read_text("utf-8"), path.parent
    # Every word outside the comments that could be a relative path.
    words = re.findall(r"(?<![\w./-])\w[\w./-]*", re.sub(r"(?m)(^|\s)#.*", "", text))
    files = [folder / word for word in dict.fromkeys(words) if (folder / word).is_file()]
    files += [one for file in files if file.suffix == ".py" for one in _imports.reachable(file, file.parent)]
    return Start(text, {str(file.relative_to(folder)): file.read_text("utf-8") for file in files})


def _derived(kind: Kind) -> Iterator[str]:
    """The lines of a starter that is generated from the kind's declarations."""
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
