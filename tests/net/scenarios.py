"""Draws small scenarios from the declarations, so a new kind, setting, site or policy joins by itself."""

import random
import re
from pathlib import Path
from types import SimpleNamespace

from chaos import InputError
from chaos._engine import KINDS, kind_named
from chaos._scenario import faults as fault_tables
from chaos._scenario.policies import POLICIES
from chaos._scenario.variant import read_variant
from chaos._settings import Reading


def load(document):
    """The scenario's one variant. Raises InputError if its draws do not go together."""
    reading = Reading(lambda key: Path(__file__).parent)
    if (variant := read_variant("default", {"schema": 1, **document}, reading)) is None:
        raise InputError(str(reading.problems))
    return variant


def _hosted(name, **system):
    """Stands in for a kind whose sites are declared by the code that it runs."""
    sites = load({"system": {"kind": name, **system}}).plan.sites
    workload_settings = kind_named(name).workload_settings
    return SimpleNamespace(
        name=name, system=system, settings=(), sites=sites, workload_settings=workload_settings
    )


MODELS = [kind for kind in map(kind_named, KINDS) if not kind.runs_users_code]
MODELS.append(_hosted("simpy", model="simpy_model.py:model"))
# Multiples of one another, so that events of every sort keep falling on the same instant.
ROUND_S = (10, 20, 30, 60, 60, 120, 300, 600)
LONG_S = (86_400, 3 * 86_400)
# The keys of a fault that the generator chooses by itself. It draws any other from its declaration.
_CHOSEN = {"site", "effect", "by", "rate", "per", "items", "resources", "attempts", "nth", "every", "during"}


class Dice(random.Random):
    """A scenario's draws. In three scenarios of four, nearly every time is round."""

    def __init__(self, seed):
        super().__init__(seed)
        self.roundness = self.choice((1, 1, 0.9, 0.2))

    def chance(self, share):
        return self.random() < share

    def seconds(self, zero=False):
        if zero and self.chance(0.2):
            return 0
        return self.choice(ROUND_S) if self.chance(self.roundness) else round(self.uniform(5, 400), 3)

    def value(self, form):
        """A small value of that form, which may still be refused. None for a form that it does not know."""
        name, _, word = form.name.partition(', or "')
        if word and self.chance(0.1):
            return word.rstrip('"')
        if name == "duration or distribution" and not self.chance(self.roundness):
            return {"dist": "uniform", "min": 5, "max": 5 + self.seconds()}
        if name.startswith("duration"):
            return self.seconds(zero=_takes_zero(form))
        if name.startswith("size"):
            return self.choice((1, 10, 60)) * 10**6
        if name.startswith("whole number"):
            least = re.search(r"'minimum': (\d+)", str(form.schema))
            return (int(least[1]) if least else 1) + self.choice((0, 0, 1, 1, 2, 3))
        if name.startswith("share"):
            return self.choice((0, 0.25, 0.5, 1))
        if name == "number":
            return self.choice((1, 2))
        if name == "true or false":
            return self.chance(0.5)
        return self.choice(name.split(" | ")) if " | " in name else None

    def table(self, settings, share):
        """Each setting is given with that chance. Counts always are, as their defaults are large."""
        drawn = {
            one.name: self.value(one.form)
            for one in settings
            if one.required or _is_large(one.default) or self.chance(share)
        }
        large = {one.name for one in settings if _is_large(one.default)}
        return {
            name: value for name, value in drawn.items() if value or (value is not None and name not in large)
        }

    def system(self, kind):
        return {"kind": kind.name, **getattr(kind, "system", {}), **self.table(kind.settings, 0.6)}

    def workload(self, kind):
        names = {one.name for one in kind.workload_settings}
        shape = self.choice(("none", "none", "chain", "fan-out", "fan-in", "layers"))
        drawn = {
            "items": self.choice((1, 1, 2, 3, 4, 6, 9)),
            "duration": self.seconds() if self.chance(0.8) else {"dist": "uniform", "min": 0, "max": 600},
            "arrival": self.seconds() if self.chance(0.3) else 0,
            "size": {"dist": "uniform", "min": 1, "max": 3} if self.chance(0.3) else 1,
            "output": self.choice((0, 10**7, 6 * 10**7)),
            "graph": {"shape": shape, **({"width": 2, "parents": 2} if shape == "layers" else {})},
        }
        others = self.table([one for one in kind.workload_settings if one.name not in drawn], 0.2)
        return {name: value for name, value in drawn.items() if name in names} | others

    def policy(self, name, **fixed):
        table = {"kind": name, **self.table(POLICIES[name].settings, 0.5), **fixed}
        return table | ({"budget": 3} if table.get("refill") else {})

    def policies(self, sites, share, most=4):
        """Any that suit each site, in any order."""
        found = {}
        for site in sites:
            suitable = [name for name, policy in POLICIES.items() if policy.suits(site)]
            count = self.randint(1, most) if site.main or self.chance(share) else 0
            found[site.name] = [self.policy(self.choice(suitable)) for _ in range(count)]
        return found

    def fault(self, site, effects=None, **selector):
        effect = self.choice(effects or site.effects)
        manners = [{}, {}]
        if effect != "duplicate":
            manners.append({"after_effect": True})
        if effect in ("fail", "crash", "drop"):
            manners.append({"silent": True})
        if effect in ("fail", "crash"):
            manners.append({"into": self.seconds(zero=True)})
        if effect in ("corrupt", "truncate"):
            manners.append({"message": "damaged"})
        by = {"by": self.seconds()} if effect == "delay" else {}
        return {"site": site.name, "effect": effect, **by, **self.choice(manners), **selector}

    def window(self):
        start = self.seconds(zero=True)
        return [start, start + self.seconds()]

    def any_fault(self, sites):
        """Half of them strike the main work or its resources."""
        central = [site for site in sites if site.main or site.is_resource]
        site = self.choice(central if self.chance(0.5) else sites)
        selectors = [
            {"rate": self.choice((0.2, 0.5))},
            {"attempts": self.choice(([1], [1, 2], [2]))},
            {"nth": [self.randint(1, 4)]},
            {"every": self.seconds()},
            {"during": self.window()},
            {"during": {"after": next(one.name for one in sites if one.main), "lasts": self.seconds()}},
        ]
        if site.has_item:
            selectors += [{"items": [self.randint(0, 1)]}, {"rate": 0.4, "per": "item"}]
        if site.has_resource:
            selectors += [{"resources": [self.randint(0, 1)]}, {"rate": 0.4, "per": "resource"}]
            selectors.append({"rate": 0.3, "sticky": True})
        selector = self.choice(selectors) | (self.choice(selectors) if self.chance(0.3) else {})
        if site.is_resource and self.chance(0.5):
            by_clock = self.choice([*selectors[3:6], {"mtbf": 4 * self.seconds()}])
            others = [one for one in fault_tables.SETTINGS if one.name not in _CHOSEN]
            return {"site": site.name, "effect": "crash", **by_clock, **self.table(others, 0.15)}
        return self.fault(site, **selector)


def _takes_zero(form):
    try:
        form.parse(0, (), None)
    except ValueError:
        return False
    return True


def _is_large(default):
    return isinstance(default, int) and default > 3
