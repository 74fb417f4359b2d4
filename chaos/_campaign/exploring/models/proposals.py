"""The faults to try on a model. Each run's depend only on the search's seed and the run's number."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from chaos._campaign.exploring.common.case import Trial
from chaos._campaign.exploring.common.fault_keys import span_text
from chaos._engine.plan import SiteSpec, covers
from chaos._scenario.sites import site_names
from chaos._settings import Table
from chaos._units import SECOND_NS

# What a `corrupt` fault may put in place of the true value.
_VALUES = ("garbage", "", "nan", "error", -1, 0)
# For each effect, further keys that change how the fault shows.
_MANNERS: dict[str, tuple[Table, ...]] = {
    "fail": ({"silent": True}, {"after_effect": True}, {"message": ""}),
    "crash": ({"silent": True},),
    "hang": ({"after_effect": True},),
    "drop": ({"silent": True}, {"after_effect": True}),
    "corrupt": ({"value": "nan"}, {"value": ""}, {"value": 0}),
}
# The ways to select a fault's victims, which `_whom` turns into keys.
_STYLES = ("once", "burst", "rate", "poison", "window", "trigger", "periodic", "broken")


class Proposals:
    """An endless sequence of fault lists to try. The `baseline` gives a run's length and site visits."""

    def __init__(
        self, sites: Sequence[SiteSpec], every_site: Sequence[SiteSpec], baseline: Trial, seed: int
    ) -> None:
        self._sites, self._baseline, self._seed = sites, baseline, seed
        self._visited = [site for site in sites if baseline.visits.get(site.name)]
        self._triggers = [
            site.name for site in every_site if baseline.visits.get(site.name) and not site.is_resource
        ]
        # A prefix, such as `build`, is a site of its own, if all that it covers is being explored.
        self._groups = [
            SiteSpec(
                name, "", tuple(dict.fromkeys(one for site in below for one in site.effects)), has_item=False
            )
            for name in site_names(sites)
            if len(below := [site for site in every_site if covers(name, site.name)]) > 1
            and all(site in sites and site.name != name for site in below)
        ]

    def __iter__(self) -> Iterator[list[Table]]:
        """Yields each effect at each site once. Then harsher forms alternate with random combinations."""
        yield from ([self._once(site, effect)] for site in self._visited for effect in site.effects)
        harsher = self._harsher()
        for number in itertools.count():
            yield from itertools.islice(harsher, 1)
            yield self._combination(random.Random(f"{self._seed} {number}"))

    def _fault(self, site: SiteSpec, effect: str) -> Table:
        return {"site": site.name, "effect": effect} | ({"by": self._span(1)} if effect == "delay" else {})

    def _span(self, share: float) -> str:
        """That share of the baseline's length, as a duration for a scenario file."""
        return span_text((self._baseline.end_ns or SECOND_NS) * share)

    def _visits(self, site: SiteSpec) -> int:
        return sum(count for name, count in self._baseline.visits.items() if covers(site.name, name))

    def _once(self, site: SiteSpec, effect: str) -> Table:
        if effect == "stale":  # it needs an earlier value, which one chosen visit may lack
            return self._fault(site, effect) | {"rate": 0.5}
        return self._fault(site, effect) | {"nth": [self._visits(site) // 2 + 1]}

    def _harsher(self) -> Iterator[list[Table]]:
        # A site that the baseline never visits lies on an error path, so another fault provokes an error.
        provoked: list[Table] = [
            self._fault(site, "fail") | {"rate": 0.3} for site in self._visited if "fail" in site.effects
        ]
        for site in self._sites:
            for number, effect in enumerate(() if site in self._visited else site.effects):
                near = [
                    fault for fault in provoked if covers(site.name.partition(".")[0], fault["site"])
                ] or provoked
                yield [self._fault(site, effect), *([near[number % len(near)]] if near else ())]
        for site in (*self._groups, *self._visited):
            yield from ([self._fault(site, effect) | {"rate": 0.5}] for effect in site.effects)
        for site in self._visited:
            for effect in site.effects:
                yield from ([self._once(site, effect) | manner] for manner in _MANNERS.get(effect, ()))

    def _combination(self, chance: random.Random) -> list[Table]:
        """A random set of faults. Some effects are off in each run, or the deadliest would mask the rest."""
        pairs = [(site, effect) for site in (*self._sites, *self._groups) for effect in site.effects]
        effects = list(dict.fromkeys(effect for _, effect in pairs))
        on = chance.sample(effects, chance.randint(1, (len(effects) + 1) // 2))
        pairs = [pair for pair in pairs if pair[1] in on]
        # A site that the baseline never visits is picked less often.
        weights = [1 if self._visits(site) else 0.4 for site, _ in pairs]
        picked = chance.choices(pairs, weights, k=chance.choice((1, 1, 2, 2, 3, 4)))
        return [self._random_fault(site, effect, chance) for site, effect in picked]

    def _random_fault(self, site: SiteSpec, effect: str, chance: random.Random) -> Table:
        fault = self._fault(site, effect) | self._whom(site, chance)
        if effect == "delay":
            fault["by"] = self._span(_spread(chance, 0.001, 2))
        elif effect == "corrupt":
            fault["value"] = chance.choice(_VALUES)
        elif effect == "truncate":
            fault["keep"] = chance.choice((0, 0.5, 0.9))
        elif effect in _MANNERS and chance.random() < 0.25:
            fault |= chance.choice(_MANNERS[effect])
        return fault

    def _whom(self, site: SiteSpec, chance: random.Random) -> Table:
        """Random keys that select victims. A style that does not suit the site gives a plain `rate`."""
        visits, style = self._visits(site), chance.choice(_STYLES)
        # The least rate gives about two hits in a run, but is never above 0.2.
        first, rate = (
            chance.randint(1, max(visits, 1)),
            _spread(chance, min(2 / max(visits, 1), 0.2), 0.9),
        )
        start, share = chance.random(), _spread(chance, 0.005, 0.5)
        if style in ("once", "burst"):
            return {
                "nth": list(range(first, first + (1 if style == "once" else chance.choice((2, 3, 5, 10)))))
            }
        if style == "poison" and site.has_item:
            return {"rate": rate, "per": "item"}
        if style == "broken" and site.has_resource:
            return chance.choice(({"nth": [first], "sticky": True}, {"rate": 0.3, "per": "resource"}))
        if style == "window" and self._span(start) != self._span(start + share):
            return {"during": [self._span(start), self._span(start + share)]}
        if style == "trigger" and self._triggers:
            return {"during": {"after": chance.choice(self._triggers), "lasts": self._span(share / 10)}}
        return {"every": self._span(share)} if style == "periodic" else {"rate": rate}


def _spread(chance: random.Random, least: float, most: float) -> float:
    """A log-uniform draw, rounded to two digits."""
    return float(f"{math.exp(chance.uniform(math.log(least), math.log(most))):.2g}")
