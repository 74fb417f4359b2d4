"""The sites and metrics that users' code declares, and the rules for their names."""

import re

from chaos._core.records.ledger import Names
from chaos._engine.outcome import COMMON_METRICS
from chaos._engine.plan import REQUEST_EFFECTS, SiteSpec, resource_site

_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")


def site_specs(
    name: str, *, main: bool = False, payload: bool = False, on: str | None = None
) -> tuple[SiteSpec, ...]:
    """The specs for one `site(...)` call in users' code: the resource site `on`, if any, then the site."""
    for one in (name,) if on is None else (name, on):
        if not isinstance(one, str) or not _NAME.fullmatch(one):
            raise ValueError(f"a site's name is words joined by dots, such as 'db.write', not {one!r}")
    effects = (
        *REQUEST_EFFECTS,
        *(("crash",) if on else ()),
        *(("corrupt", "truncate") if main or payload else ()),
        *(("stale",) if payload else ()),
        *(("duplicate",) if main else ()),
    )
    spec = SiteSpec(
        name,
        "the items' main work" if main else "a step that can fail",
        effects,
        has_resource=on is not None,
        names=Names.NAMES_SITE | Names.NAMES_ITEM | Names.NAMES_RESOURCE,  # as a `Failure` does
        main=bool(main),
        runs_on=on,
        bound=True,
        has_payload=bool(payload),
        propagates=True,
    )
    return (resource_site(on, "a resource that work runs on", is_scheduled=False), spec) if on else (spec,)


def check_metric_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"a metric's name is one word, such as 'mean_wait_s', not {name!r}")
    if name in COMMON_METRICS:
        raise ValueError(f"every run has a metric named {name!r} already; choose another name")
