"""What `describe` prints: the settings, sites and metrics of kinds, policies, checks and scenarios."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from chaos._campaign.verdict import value_text
from chaos._checks import CHECKS, ON_BY_DEFAULT
from chaos._checks.base import some
from chaos._engine import KINDS, kind_named
from chaos._engine.kind import Kind
from chaos._engine.metrics import Metrics
from chaos._engine.outcome import COMMON_METRICS
from chaos._engine.plan import ALL_EFFECTS, SiteSpec
from chaos._report.terminal.layout import bold, hanging, wrapped
from chaos._report.wording.text import harmless
from chaos._scenario import checks, faults
from chaos._scenario.policies import POLICIES
from chaos._scenario.scenario import Scenario, Variant
from chaos._scenario.variant import RUN_SETTINGS, TOP_SETTINGS
from chaos._scenario.workload import workload_settings
from chaos._settings import Setting
from chaos._workloads.distributions import RANDOM_SPAN

EFFECT_DOCS = {
    "fail": "the work is not done, and the reply is an error",
    "crash": "the resource dies, with all that runs on it",
    "delay": "it takes longer",
    "hang": "it never ends, and keeps what it holds",
    "drop": "it vanishes, and no reply comes",
    "corrupt": "a wrong value arrives, or is left behind",
    "stale": "an outdated value arrives, or is left behind",
    "truncate": "only a part arrives, or is left behind",
    "duplicate": "the work takes effect twice",
    "preempt": "the scheduler takes a job's nodes for another, and requeues or ends it",
    "out-of-memory": "a job or a step is killed for lack of memory, and ends as OUT_OF_MEMORY",
    "warn": "a command succeeds, and also prints a message on standard error",
    "power-loss": "a node vanishes: its peers are told nothing, and what it had not synced may be lost",
    "shift": "a node's wall clock is off",
}


def describe_kind(kind: Kind) -> Iterator[str]:
    yield f"{bold(kind.name)}: {kind.summary}"
    yield from _section("[system]", _settings((*kind.settings, *RUN_SETTINGS)))
    if workload := workload_settings(kind):
        yield from _section("[workload]", _settings(workload))
    yield from _sites_and_metrics(kind.sites, kind.metrics)
    # A kind that overrides `declare` gets further sites and metrics from the user's code.
    if kind.runs_users_code and type(kind).declare is not Kind.declare:
        yield from ["", "Your code adds sites and metrics; `chaos-sim describe FILE` shows them."]
    yield from ["", f"`chaos-sim new {kind.name}` prints a scenario to start from."]


def describe_scenario(scenario: Scenario) -> Iterator[str]:
    yield bold(harmless(scenario.name)) + (f": {harmless(scenario.title)}" if scenario.title else "")
    yield from (f"  {harmless(line)}" for line in (scenario.path, scenario.source) if line)
    for variant in scenario.variants:
        title = f": {variant.title}" if variant.title and variant.title != scenario.title else ""
        yield from _section(harmless(f"variant {variant.name}{title}"), hanging(list(_variant_rows(variant))))
    plans = [variant.plan for variant in scenario.variants]
    yield from _sites_and_metrics(
        list({site.name: site for plan in plans for site in plan.sites}.values()),
        {name: doc for plan in plans for name, doc in plan.metrics.items() if name not in COMMON_METRICS},
    )


def _variant_rows(variant: Variant) -> Iterator[tuple[str, str]]:
    table = variant.table
    yield "system", f"{_pairs(table['system'])}; {some(len(variant.seeds), 'seed')}"
    if table.get("workload"):
        yield "workload", _pairs(table["workload"])
    for fault in variant.plan.faults:
        yield f"fault {fault.name}", _pairs(table["faults"][fault.name])
    for site in variant.plan.sites:
        if kinds := variant.plan.policy_kinds_at(site.name):
            yield f"at {site.name}", ", then ".join(kinds)
    yield "checks", ", ".join(variant.checks) or "none"
    if variant.expect:
        yield "must violate", ", ".join(variant.expect)
    yield from (("note", note) for note in variant.plan.notes)


def _pairs(table: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {value_text(value, bare=False)}" for key, value in table.items())


def _sites_and_metrics(sites: Sequence[SiteSpec], metrics: Metrics) -> Iterator[str]:
    rows = []
    for site in sites:
        suited = [name for name, policy in POLICIES.items() if policy.suits(site)]
        rows += [
            (site.name, site.doc),
            ("", f"effects: {', '.join(site.effects)}"),
            ("", f"policies: {', '.join(suited) or 'none'}"),
        ]
    if rows:
        yield from _section("Sites, for [faults] and [policies]", hanging(rows))
    every = {**COMMON_METRICS, **metrics}
    yield from _section(
        "Metrics, for `show` and the check `bounds`",
        hanging([(name, str(one)) for name, one in every.items()]),
    )


def _section(heading: str, lines: Iterable[str]) -> list[str]:
    return ["", bold(heading), *lines]


def _settings(settings: Iterable[Setting], indent: str = "  ") -> list[str]:
    rows = []
    for setting in settings:
        default = "" if setting.default is None else f"; default {value_text(setting.default, bare=False)}"
        form = setting.form.name + ("; required" if setting.required else default)
        rows.append((setting.name, f"{setting.doc} ({form})"))
    return hanging(rows, indent)


def _faults() -> Iterator[str]:
    yield from wrapped("A fault is a table [faults.NAME]. With no key that selects, it hits every attempt.")
    yield from _section("Keys", _settings(faults.SETTINGS))
    yield from _section("Effects", hanging([(effect, EFFECT_DOCS[effect]) for effect in ALL_EFFECTS]))
    yield from ["", "`chaos-sim describe KIND` shows which effects each site takes."]


def _policies() -> Iterator[str]:
    yield from wrapped(
        "[policies] has a list for each site, consulted in order. A failure that none handles ends the run. "
        '`kind` may also name your own subclass of chaos.Policy, as "file.py:Name".'
    )
    yield '  job = [{ kind = "retry", attempts = 4, backoff = "2s" }, { kind = "isolate" }]'
    for name in POLICIES:
        yield ""
        yield from describe_policy(name)


def describe_policy(name: str) -> Iterator[str]:
    yield f"{bold(name)}: {POLICIES[name].doc}"
    yield from _settings(POLICIES[name].settings)


def _checks() -> Iterator[str]:
    yield from wrapped(
        "Under [checks], a table or `true` turns a check on, and `false` turns it off. "
        'A key may also name your own subclass of chaos.Check, as "file.py:Name".'
    )
    for name, check in CHECKS.items():
        yield ""
        yield bold(name) + (" (on by default)" if name in ON_BY_DEFAULT else "")
        yield from wrapped(f"holds when {check.__doc__}", "  ")
        if name == "bounds":
            yield '  bounds = { makespan_s = { max = "10m" }, succeeded = { min = 990 } }'
        yield from _settings(checks.SETTINGS.get(name, ()))


def _distributions() -> Iterator[str]:
    yield from wrapped('A random amount is a table such as { dist = "exponential", mean = "1s" }.')
    # The schema's second alternative is a table, with an alternative for each distribution. In each of
    # those, the first property is `dist`, the distribution's name.
    for option in RANDOM_SPAN.schema["anyOf"][1]["anyOf"]:
        (_, tag), *keys = option["properties"].items()
        yield from _section(tag["const"], hanging([(key, schema["description"]) for key, schema in keys]))


def overview() -> Iterator[str]:
    yield from _section("A scenario file's keys", _settings(TOP_SETTINGS))[1:]
    yield from wrapped("[variants.NAME] overlays all of these: tables merge, and all else replaces.", "  ")
    yield from _section("Kinds of system", hanging([(name, kind_named(name).summary) for name in KINDS]))
    yield ""
    yield from wrapped(f"`chaos-sim describe` also takes a kind, a scenario, or one of: {', '.join(TOPICS)}.")


TOPICS: dict[str, Callable[[], Iterator[str]]] = {
    "faults": _faults,
    "policies": _policies,
    "checks": _checks,
    "distributions": _distributions,
}
