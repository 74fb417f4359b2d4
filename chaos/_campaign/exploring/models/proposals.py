"""Generates the faults that `explore` tries on a model: first systematically, and then at random.

The sequence is repeatable: a run's random draws depend only on the search's seed and the run's number.
"""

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
_VARIATIONS: dict[str, tuple[Table, ...]] = {
    "fail": ({"silent": True}, {"after_effect": True}, {"message": ""}),
    "crash": ({"silent": True},),
    "hang": ({"after_effect": True},),
    "drop": ({"silent": True}, {"after_effect": True}),
    "corrupt": ({"value": "nan"}, {"value": ""}, {"value": 0}),
}
# The ways to select the attempts that a fault hits, which `_selectors` turns into keys. "poison" picks items
# that always fail, and "broken" picks resources that do. "trigger" opens a window after an event at a site.
_STYLES = ("once", "burst", "rate", "poison", "window", "trigger", "periodic", "broken")


class Proposals:
    """An endless sequence of lists of faults, one list for each run.

    `sites` are the sites to explore, and `every_site` all that the model has. The `baseline` gives a run's
    length and the number of visits to each site.
    """

    def __init__(
        self, sites: Sequence[SiteSpec], every_site: Sequence[SiteSpec], baseline: Trial, seed: int
    ) -> None:
        self._sites, self._baseline, self._seed = sites, baseline, seed
        self._visited = [site for site in sites if baseline.visits.get(site.name)]
        self._triggers = [
            site.name for site in every_site if baseline.visits.get(site.name) and not site.is_resource
        ]
        # A fault may name a prefix, such as `build`, to cover all the sites below it. Try each prefix that
        # covers several sites, if all of them are being explored.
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
        """A fault that fires once, at the site's middle visit."""
        # A stale reply needs an earlier value, which one chosen visit may lack, so hit half of the visits.
        if effect == "stale":
            return self._fault(site, effect) | {"rate": 0.5}
        return self._fault(site, effect) | {"nth": [self._visits(site) // 2 + 1]}

    def _harsher(self) -> Iterator[list[Table]]:
        """Yields faults at the unvisited sites, then faults at a rate of 50%, and then the `_VARIATIONS`."""
        # A site that the baseline never visits is probably on an error path. So pair its fault with a `fail`
        # at a visited site, if possible one with the same prefix.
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
                yield from (
                    [self._once(site, effect) | variation] for variation in _VARIATIONS.get(effect, ())
                )

    def _combination(self, chance: random.Random) -> list[Table]:
        """One to four random faults, drawn from a random subset of the effects (swarm testing).

        If every effect were always available, the most destructive ones would mask the rest.
        """
        pairs = [(site, effect) for site in (*self._sites, *self._groups) for effect in site.effects]
        effects = list(dict.fromkeys(effect for _, effect in pairs))
        on = chance.sample(effects, chance.randint(1, (len(effects) + 1) // 2))
        pairs = [pair for pair in pairs if pair[1] in on]
        # A site that the baseline never visits is picked less often.
        weights = [1 if self._visits(site) else 0.4 for site, _ in pairs]
        picked = chance.choices(pairs, weights, k=chance.choice((1, 1, 2, 2, 3, 4)))
        return [self._random_fault(site, effect, chance) for site, effect in picked]

    def _random_fault(self, site: SiteSpec, effect: str, chance: random.Random) -> Table:
        fault = self._fault(site, effect) | self._selectors(site, chance)
        if effect == "delay":
            fault["by"] = self._span(_log_uniform(chance, 0.001, 2))
        elif effect == "corrupt":
            fault["value"] = chance.choice(_VALUES)
        elif effect == "truncate":
            fault["keep"] = chance.choice((0, 0.5, 0.9))
        elif effect in _VARIATIONS and chance.random() < 0.25:
            fault |= chance.choice(_VARIATIONS[effect])
        return fault

    def _selectors(self, site: SiteSpec, chance: random.Random) -> Table:
        """Random keys that select victims. A style that does not suit the site gives a plain `rate`."""
        visits, style = self._visits(site), chance.choice(_STYLES)
        # The least rate gives about two hits in a run, but is never above 0.2.
        first, rate = (
            chance.randint(1, max(visits, 1)),
            _log_uniform(chance, min(2 / max(visits, 1), 0.2), 0.9),
        )
        # A window's start, and a window's length or a period, as fractions of the baseline's length.
        start, share = chance.random(), _log_uniform(chance, 0.005, 0.5)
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


def _log_uniform(chance: random.Random, least: float, most: float) -> float:
    """A log-uniform draw, rounded to two digits."""
    return float(f"{math.exp(chance.uniform(math.log(least), math.log(most))):.2g}")
