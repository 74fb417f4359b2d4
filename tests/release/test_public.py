"""The names that a release's manual shows must stay. public.txt lists them, with their defaults.

New names need no entry until they are released: `make pin` then adds those that the manual shows. A line may
be changed or removed only together with an upgrade step in CHANGELOG.md.
"""

import inspect
import re
from pathlib import Path

import click
import msgspec
from chaos._core.records.policy import Attempt
from support import ROOT

import chaos
import chaos.program
import chaos.simpy
from chaos import _cli, _limits
from chaos._api.base import Shown
from chaos._api.explain import Explanation
from chaos._api.explore import Exploration
from chaos._api.fit import Fitted
from chaos._api.run import Result
from chaos._api.sweep import Sweep
from chaos._campaign import results
from chaos._campaign import search_results as stored
from chaos._checks import CHECKS
from chaos._checks.base import Run
from chaos._engine import KINDS, kind_named
from chaos._engine.outcome import COMMON_METRICS
from chaos._engine.plan import CHECKPOINT_SITES
from chaos._failures import fit
from chaos._scenario import checks, faults
from chaos._scenario.find import bundled
from chaos._scenario.policies import POLICIES
from chaos._scenario.schema import scenario_schema
from chaos._scenario.variant import RUN_SETTINGS, TOP_SETTINGS
from chaos._scenario.workload import workload_settings

PINNED = Path(__file__).with_name("public.txt")
INTERNAL = ("architecture", "supervisor")  # these pages describe the code, and promise nothing
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")


def described(name, thing):
    yield name
    if inspect.isfunction(thing):
        for place, one in enumerate(inspect.signature(thing).parameters.values()):
            yield f"{name}({one.name})" + (f" at {place}" if one.kind is not one.KEYWORD_ONLY else "")
    elif inspect.isclass(thing):
        for member, value in vars(thing).items():
            if not member.startswith("_"):
                yield from described(f"{name}.{member}", value)


def python_names():
    for module in (chaos, chaos.simpy, chaos.program):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for given in (Result, Sweep, Exploration, Explanation, Fitted, Shown, Run, Attempt):
        yield from described(given.__name__, given)


def flags():
    for name in _cli.COMMANDS:
        yield f"chaos-sim {name}"
        for option in _cli.cli.get_command(None, name).params:
            yield from (
                f"chaos-sim {name} {flag}" for flag in option.opts if isinstance(option, click.Option)
            )


def keys(table, settings):
    """With its default, on which a scenario that leaves a key out depends."""
    return [
        f"{table}.{one.name}" + ("" if one.default is None else f" = {one.default!r}") for one in settings
    ]


def words(schema):
    """Every key and every choice, however deep in a value."""
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        yield from map(str, schema.get("enum", ()))
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from words(part)


def scenario_keys():
    yield from keys("scenario", TOP_SETTINGS) + keys("fault", faults.SETTINGS)
    for name, policy in POLICIES.items():
        yield from keys(f"policy {name}", policy.settings)
    for name in CHECKS:
        yield from [f"check {name}", *keys(f"check {name}", checks.SETTINGS.get(name, ()))]
    yield from (f"metric {name}" for name in COMMON_METRICS)
    yield from (f"site {site.name}" for site in CHECKPOINT_SITES)
    for kind in map(kind_named, KINDS):
        yield from keys(f"{kind.name} system", (*kind.settings, *RUN_SETTINGS))
        yield from keys(f"{kind.name} workload", workload_settings(kind))
        yield from (f"{kind.name} metric {name}" for name in kind.metrics)
        yield from (f"{kind.name} site {site.name}" for site in kind.sites)
    yield from (f"bundled {name}" for name in bundled(True))


def stored_keys():
    for label, names in (("json", vars(results) | vars(stored)), ("json of fit", vars(fit))):
        for thing in names.values():
            if inspect.isclass(thing) and issubclass(thing, msgspec.Struct):
                yield from (f"{label} {field}" for field in thing.__struct_encode_fields__)
    yield from (f"exit {verdict} = {code}" for verdict, code in results.EXIT_CODES.items())


def public():
    named = {*python_names(), *flags(), *scenario_keys(), *stored_keys()}
    return named | {f"word {word}" for word in words(scenario_schema())}


def shown_in_the_manual(lines):
    """The lines whose last name appears in the manual as code."""
    pages = [
        ROOT / "README.md",
        *(page for page in (ROOT / "docs").glob("*.md") if page.stem not in INTERNAL),
    ]
    text = "".join(page.read_text("utf-8") for page in pages)
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))
    shown = set(re.findall(r"[\w-]+", code))
    return {line for line in lines if re.findall(r"[\w-]+", re.sub(r" (=|at) .*", "", line))[-1] in shown}


def pinned():
    return set(PINNED.read_text("utf-8").splitlines())


def test_the_released_names_are_still_there():
    assert sorted(pinned() - public()) == []


def test_the_reference_names_every_key():
    settings = [*TOP_SETTINGS, *faults.SETTINGS, *(key for one in POLICIES.values() for key in one.settings)]
    names = {*(setting.name for setting in settings), *POLICIES, *CHECKS, *COMMON_METRICS}
    names |= {*results.RunResult.__struct_fields__, *results.VariantResult.__struct_fields__}
    assert sorted(name for name in names if f"`{name}`" not in REFERENCE) == []


def test_the_reference_states_the_limits():
    stated = re.findall(r"^\| .* \| ([\d,]+) ?(\w*) \|$", REFERENCE.partition("## Limits")[2], re.MULTILINE)
    units = {"": 1, "MiB": 2**20, "GiB": 2**30, "years": 365 * 86_400 * 10**9}
    limits = [value for name, value in vars(_limits).items() if name.isupper() and name != "SAMPLE_ROWS"]
    assert [int(number.replace(",", "")) * units[unit] for number, unit in stated] == limits


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | shown_in_the_manual(public()))))
