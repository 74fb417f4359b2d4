"""Validates one variant's merged table and builds its `Plan`. Also declares the top-level keys."""

from collections.abc import Iterator, Sequence
from typing import Any

from chaos import _limits
from chaos._checks import CHECKS
from chaos._engine import KINDS, kind_named
from chaos._engine.assemble import indices_of
from chaos._engine.kind import Kind, amended
from chaos._engine.outcome import COMMON_METRICS
from chaos._engine.plan import CHECKPOINT_SITES, Plan
from chaos._errors import unknown
from chaos._scenario.checks import metric_named, read_checks
from chaos._scenario.document import with_paths
from chaos._scenario.faults import read_faults, unused_keys
from chaos._scenario.outages import assumption, with_outages
from chaos._scenario.policies import checkpoints_in, read_policies
from chaos._scenario.scenario import Variant
from chaos._scenario.sites import is_about_checkpoints
from chaos._scenario.workload import read_workload, workload_notes
from chaos._settings import (
    ANY_TABLE,
    POSITIVE_SPAN,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    Table,
    array,
    choice,
    count,
)
from chaos._workloads.generate import generate

SCHEMA = 1
SEED = count(0, 2**63 - 1)
_SEED_COUNT, _SEED_LIST = count(1, _limits.RUNS), array(SEED, 1)


def _seeds(value: Any, key: Key, reading: Reading) -> Sequence[int] | None:
    if not isinstance(value, list):
        return range(_SEED_COUNT.parse(value, key, reading))
    seeds = _SEED_LIST.parse(value, key, reading)
    return seeds and tuple(dict.fromkeys(seeds))


TOP_SETTINGS = (
    Setting("schema", count(), None, f"the format's version; write schema = {SCHEMA}", required=True),
    Setting("title", TEXT, None, "what the scenario, or the variant, shows"),
    Setting("source", TEXT, None, "the address of the report that it comes from"),
    Setting(
        "seeds",
        Form("count, or array of seeds", _seeds, {"anyOf": [_SEED_COUNT.schema, _SEED_LIST.schema]}),
        1,
        "n runs seeds 0 to n - 1; an array runs just those",
    ),
    Setting("expect", array(TEXT), [], "checks that must be violated on some seed; the rest are not judged"),
    Setting("show", array(TEXT), [], "metrics to show in the terminal"),
    Setting("system", ANY_TABLE, {}, "what is simulated"),
    Setting("workload", ANY_TABLE, {}, "the work that it is given"),
    Setting("faults", ANY_TABLE, {}, "what goes wrong, a table for each fault; NAME = false removes one"),
    Setting("policies", ANY_TABLE, {}, "for each site, the policies that are consulted, in order"),
    Setting("checks", ANY_TABLE, {}, "what must hold; NAME = false turns one off"),
)
TIME_LIMIT = Setting("time_limit", POSITIVE_SPAN, None, "a run that is still going then violates `completes`")
PATIENCE = Setting(
    "patience",
    count(1),
    None,
    "events that may pass with nothing finished, while something is known to be coming; by default "
    "100 million or more. Then the run ends as an error",
)
RUN_SETTINGS = (TIME_LIMIT, PATIENCE)  # in the [system] of every kind
_KIND = choice(*KINDS, what="kind")


def read_variant(name: str, table: Table, reading: Reading) -> Variant | None:
    """Checks a variant's table and makes its plan. None if it has mistakes, which `reading` then lists."""
    top = reading.table(TOP_SETTINGS, table, (), also=["variants"])
    if top["schema"] not in (None, SCHEMA):
        reading.complain(("schema",), f"this release reads format {SCHEMA}, not {top['schema']}")
    system, workload, faults, policies, checks = (
        top[section] or {} for section in ("system", "workload", "faults", "policies", "checks")
    )
    kind, problems_before = _kind_of(system, reading), len(reading.problems)
    plan = _bare_plan(kind, system, workload, reading) if kind is not None else None
    is_sound = len(reading.problems) == problems_before
    if plan is not None:
        plan = _with_checkpoints(plan, policies, reading)
    sites, metrics = (plan.sites, plan.metrics) if plan is not None else (None, None)
    fault_plans, policy_plans = read_faults(faults, sites, reading), read_policies(policies, sites, reading)
    if kind is not None and plan is not None and is_sound:
        plan = kind.complete(amended(plan, faults=fault_plans, policies=policy_plans), reading)
        plan = plan if reading.problems else with_outages(plan, kind, reading)
    on = read_checks(checks, metrics, reading)
    expect = tuple(_expected(check, on, reading) for check in top["expect"] or ())
    show = tuple(metric_named(metric, metrics, ("show",), reading) for metric in top["show"] or ())
    if reading.problems or kind is None or plan is None:
        return None
    table = with_paths(table, reading.files | reading.written, str)
    # The key of a check written in Python contains its file's path, which `with_paths` has just made
    # absolute. Update the keys of `files` to match.
    files = {
        ("checks", f"{path}:{str(key[1]).rpartition(':')[2]}") if key[0] == "checks" else key: path
        for key, path in reading.files.items()
    }
    for note in list(_notes(plan, kind, faults)):
        plan = amended(plan, note)
    return Variant(
        name=name,
        title=top["title"],
        seeds=top["seeds"],
        expect=expect,
        show=show and tuple(dict.fromkeys(show + kind.asked_for(plan))),
        plan=plan,
        checks=on,
        table=table,
        files=files,
    )


def _bare_plan(kind: Kind, system: Table, workload: Table, reading: Reading) -> Plan | None:
    """The plan without faults and policies.

    None if errors, as in the user's code, leave its sites unknown.
    """
    problems_before = len(reading.problems)
    recipe, read = read_workload(workload, kind, reading)
    sample = (lambda: read or generate(recipe, 0)) if len(reading.problems) == problems_before else None
    settings = reading.table((*kind.settings, *RUN_SETTINGS), system, ("system",), also=["kind"])
    time_limit_ns, patience = settings.pop("time_limit"), settings.pop("patience")
    sites, metrics = kind.declare(settings, reading, sample)
    if not sites and len(reading.problems) > problems_before:
        return None
    return Plan(
        kind=kind.name,
        settings=settings,
        time_limit_ns=time_limit_ns,
        patience=patience,
        sites=sites,
        metrics={**COMMON_METRICS, **metrics},
        recipe=recipe,
        workload=read,
    )


def _with_checkpoints(plan: Plan, policies: Table, reading: Reading) -> Plan:
    """Adds the sites `checkpoint.save` and `checkpoint.load` if the checkpoint policy is used.

    They are not added if the user's code has declared a site of such a name itself.
    """
    checkpoints = checkpoints_in(policies)
    for key, table in checkpoints:
        if table.get("size") and not plan.settings.get("shared_bandwidth"):
            reading.complain((*key, "size"), "needs system.shared_bandwidth, which decides how long it takes")
    is_taken = any(is_about_checkpoints(site.name) for site in plan.sites)
    return amended(plan, sites=plan.sites + CHECKPOINT_SITES) if checkpoints and not is_taken else plan


def _kind_of(system: Table, reading: Reading) -> Kind | None:
    if "kind" not in system:
        reading.complain(("system", "kind"), f"is required; one of: {', '.join(KINDS)}")
        return None
    name = reading.value(_KIND, system["kind"], ("system", "kind"))
    return kind_named(name) if name else None


def _expected(name: str, on: Table, reading: Reading) -> str:
    name = name.rpartition(":")[2]
    name = name if name in on else name.lower()
    if name in CHECKS and name not in on:
        reading.complain(("expect",), f"{name} is expected to be violated, but is not on under [checks]")
    elif name not in on:
        reading.complain(("expect",), unknown("check", name, {**CHECKS, **on}))
    return name


def _notes(plan: Plan, kind: Kind, fault_tables: Table) -> Iterator[str]:
    if plan.workload is not None:
        yield from workload_notes(plan.workload)
    resources = kind.resource_count(plan)
    for fault in plan.faults:
        if unused := unused_keys(fault.values["effect"], fault_tables[fault.name]):
            yield f"fault {fault.name}: {fault.values['effect']} does not use {', '.join(unused)}"
        if assumed := assumption(fault, plan, kind):
            yield assumed
        if resources is None:
            continue
        ids = plan.workload.ids if plan.workload is not None else None
        items = len(plan.workload) if plan.workload is not None else plan.recipe["items"]
        for part, noun, known, limit in (
            ("items", kind.item_noun, ids, items),
            ("resources", kind.resource_noun, None, resources),
        ):
            wanted = fault.values[part] or ()
            found = (
                {
                    str(known[index] if known else index)
                    for index in indices_of(wanted, known) or ()
                    if index < limit
                }
                if wanted
                else set()
            )
            if absent := [one for one in wanted if str(one) not in found]:
                more = f" (and {len(absent) - 1:,} more)" if len(absent) > 1 else ""
                yield f"fault {fault.name} names {noun} {absent[0]}{more}, which does not exist"
