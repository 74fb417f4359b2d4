"""A slow, obvious model of the checks. It reads the full trace, and shares nothing with the ledger."""

from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field

from chaos._core.records.ledger import Claim, Names, What

from chaos._engine.outcome import ENTRY, entries

Row = namedtuple("Row", [name for name, _ in ENTRY])
_READERS = {int(what): f"_{what.name.lower()}" for what in What}
_ENDS = {What.TOOK_EFFECT, What.REPLIED, What.ERRED, What.STOPPED}
WATCHED = 2  # the role of a client's idea of a job, which is no attempt at the work


@dataclass
class Item:
    """What happened to one item, and what the system said of it."""

    results: list = field(default_factory=list)  # "whole" or "flawed", for each time that its work was done
    is_delivered: bool = True
    duplicates: int = 0
    attempts: int = 0
    claim: int = Claim.UNCLAIMED
    was_early: bool = False
    is_touched: bool = False

    @property
    def is_whole(self):
        return self.results[-1:] == ["whole"] and self.is_delivered

    @property
    def fared_well(self):
        return self.claim == Claim.DONE and self.results[-1:] != ["flawed"] and self.is_delivered


class Story:
    """Replays a trace. `broken_rules` lists what it finds there that no run may do."""

    def __init__(self, plan, outcome):
        self.sites = {site.name: site for site in plan.sites}
        self.site_names, self.texts = list(outcome.visits), outcome.ledger.texts
        self.is_staged = any(site.staged for site in plan.sites)
        self.faults = [fault.values for fault in plan.faults]
        self.to_strike = defaultdict(list)  # by operation
        self.items = defaultdict(Item)
        self.hits = Counter()
        self.hit_resources, self.down = set(), {}  # the second gives the reason
        self.restarts = {}  # by resource: until when a policy has taken it down
        self.discarded = set()  # quarantined where scaling replaces them: a new machine may take the id
        self.running = {}  # the first row of each attempt at the main work
        self.reports, self.broken_rules, self.has_run_dry, self.has_aborted = [], [], False, False
        for row in map(Row._make, entries(outcome.trace).tolist()):
            site = self.sites[self.site_names[row.site]] if row.site >= 0 else None
            if row.what in _ENDS or (row.what == What.NOTED and site):  # work that ended with no reply yet
                for hit in self.to_strike.pop(row.number, ()):
                    self._strike(*hit)
            getattr(self, _READERS[row.what])(row, site)
        for hits in self.to_strike.values():
            for hit in hits:
                self._strike(*hit)

    def _began(self, row, site):
        if site.main and row.detail != WATCHED:
            self.items[row.item].attempts += 1
            self.running[row.number] = row
            if site.runs_on and not site.bound and row.resource in self.down:
                self.broken_rules.append(f"work began on resource {row.resource}, which was down")
            is_back = row.resource not in self.down
            if site.runs_on and is_back and row.time_ns < self.restarts.get(row.resource, 0):
                self.broken_rules.append(
                    f"work began on resource {row.resource} before its restart had ended"
                )
        elif site.delivers and row.attempt == 1:
            self.items[row.item].is_delivered = False

    def _hit(self, row, site):
        """The row stands where the fault selected the attempt. Most strike only as the attempt ends."""
        self.hits[row.detail] += 1
        fault = self.faults[row.detail]
        if row.text and (fault["after_effect"] or fault["effect"] not in ("delay", "hang", "drop")):
            self.to_strike[row.text - 1].append((row, site))
        else:
            self._strike(row, site)

    def _strike(self, row, site):
        fault = self.faults[row.detail]
        picks_resources = fault["resources"] is not None or fault["per"] == "resource" or fault["sticky"]
        if row.item >= 0:
            self.items[row.item].is_touched = True
        if site.is_resource or site.by_resource or picks_resources:
            self.hit_resources.add(row.resource)

    def _took_effect(self, row, site):
        item = self.items[row.item] if row.item >= 0 else Item()
        if site.main:
            if not row.detail:
                item.duplicates += "whole" in item.results
                item.was_early |= item.claim == Claim.DONE and "whole" not in item.results
            item.results.append("flawed" if row.detail else "whole")
        elif site.delivers:
            item.duplicates += item.is_whole and not row.detail
            item.is_delivered = not row.detail

    def _replied(self, row, site):
        self.running.pop(row.number, None)

    def _erred(self, row, site):
        began = self.running.pop(row.number, None)
        if began and self.down.get(row.resource) == "crashed":
            self.items[row.item].is_touched = True

    _stopped = _erred

    def _acted(self, row, site):
        """A restart takes hold of a resource that is up, or that has only just crashed."""
        if row.resource < 0:  # such as a step that only reuses an output
            return
        is_there = row.resource not in self.down or (
            site.is_resource and self.down[row.resource] == "crashed"
        )
        if self.texts[row.text] == "quarantine" and "provision" in self.sites:
            self.discarded.add(row.resource)
            self.restarts.pop(row.resource, None)
        if self.texts[row.text] == "restart" and is_there and row.resource not in self.discarded:
            self.restarts.setdefault(row.resource, row.time_ns + row.number)

    def _went_down(self, row, site):
        self.down[row.resource] = self.texts[row.text]
        if self.texts[row.text] == "crashed":
            self.hit_resources.add(row.resource)
            for began in self.running.values():
                self.items[began.item].is_touched |= began.resource == row.resource

    def _came_up(self, row, site):
        self.down.pop(row.resource, None)
        self.discarded.discard(row.resource)
        if row.time_ns >= self.restarts.get(row.resource, 0):
            self.restarts.pop(row.resource, None)

    def _claimed(self, row, site):
        self.items[row.item].claim = row.detail

    def _noted(self, row, site):
        if "result was lost" in self.texts[row.text]:
            self.items[row.item].results.clear()
        if "a fault has hit" in self.texts[row.text]:
            self.items[row.item].is_touched = True
        self.has_run_dry |= "no source is left" in self.texts[row.text]

    def _reported(self, row, site):
        """The user is told something, which should name the site, a cause, and whom the fault hit."""
        only_item_was_hit = (
            row.item >= 0 and self.items[row.item].is_touched and row.resource not in self.hit_resources
        )
        names_item = row.item >= 0 and row.detail & Names.NAMES_ITEM
        names_resource = row.resource >= 0 and row.detail & Names.NAMES_RESOURCE and not only_item_was_hit
        names_victim = names_item or names_resource or max(row.item, row.resource) < 0
        self.reports.append(
            bool(names_victim and row.detail & Names.NAMES_SITE and self.texts[row.text].strip())
        )
        self.has_aborted |= bool(row.number)

    def bystanders(self):
        """The items that fared badly although no fault touched them."""
        return {number for number, item in self.items.items() if not (item.is_touched or item.fared_well)}

    def counts(self):
        """The metrics that the trace can decide."""
        items = self.items.values()
        found = {
            "attempts": sum(item.attempts for item in items),
            "succeeded": sum(item.claim == Claim.DONE for item in items),
            "failed": sum(item.claim == Claim.FAILED for item in items),
            "failures_reported": len(self.reports),
        }
        return found | ({} if self.is_staged else {"duplicates": sum(item.duplicates for item in items)})

    def verdicts(self, owed):
        """For each check that the trace can decide, whether it is violated."""
        items = self.items.values()
        found = {"attributed": not all(self.reports)}
        if self.has_aborted:
            found["completes"] = True
        held = [row for row in self.running.values() if row.resource >= 0 and row.resource not in self.down]
        if held and any(site.is_resource for site in self.sites.values()):
            found["no-leaks"] = True
        if not self.has_run_dry:  # a stream then writes off, or forgives, the rest without a row for each
            found["nothing-lost"] = sum(item.claim != Claim.UNCLAIMED for item in items) < owed
        if not self.is_staged:  # there, the system writes the effects, and they leave no row
            found["no-duplicates"] = any(item.duplicates for item in items)
            found["truthful"] = any(map(_is_misreported, items))
        return found


def _is_misreported(item):
    if item.claim == Claim.UNCLAIMED:
        return item.was_early
    return item.was_early or item.is_whole != (item.claim == Claim.DONE)
