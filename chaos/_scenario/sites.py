"""Resolves a site name in a scenario, which may be a dotted prefix, to the sites that it matches."""

from collections.abc import Sequence

from chaos._engine.plan import CHECKPOINT_SITES, SiteSpec, covers
from chaos._errors import unknown


def site_names(sites: Sequence[SiteSpec]) -> list[str]:
    """All names that a scenario may use: each site, and each prefix, such as `build` of `build.direct`."""
    parts = [site.name.split(".") for site in sites]
    return list(dict.fromkeys(".".join(name[: depth + 1]) for name in parts for depth in range(len(name))))


def is_about_checkpoints(pattern: str) -> bool:
    return any(covers(pattern.strip().lower(), site.name) for site in CHECKPOINT_SITES)


def matching(pattern: str, sites: Sequence[SiteSpec]) -> list[SiteSpec]:
    """The sites that a name or prefix stands for. Raises ValueError if there is none."""
    found = [site for site in sites if covers(pattern.strip().lower(), site.name.lower())]
    if not found and is_about_checkpoints(pattern):
        raise ValueError(f"{pattern} exists only where the checkpoint policy is used, and here it is not")
    if not found:
        raise ValueError(unknown("site", pattern, site_names(sites)))
    return found
