"""The declaration of `kind = "stream"`: a pescador-like loader that mixes samples from many sources."""

from __future__ import annotations

from collections.abc import Sequence

from chaos import _limits
from chaos._core.records.ledger import Ledger, ResourceState
from chaos._core.systems.stream import Stream
from chaos._engine.assemble import assemble
from chaos._engine.kind import Kind, amended
from chaos._engine.outcome import Outcome
from chaos._engine.plan import DATA_EFFECTS, REQUEST_EFFECTS, UNWATCHED, Plan, SiteSpec, Watch
from chaos._numpy import NDArray, np
from chaos._settings import SWITCH, TEXT, Reading, Setting, array, choice, count, number, or_word
from chaos._workloads.distributions import RANDOM_SPAN, random_amount

_DEFAULT_ACTIVE = 8
# `names=0` means that errors here name neither site, item nor resource: a failing source raises its own
# exception, without that context.
_OPEN = SiteSpec(
    "open",
    "a source is activated",
    (*REQUEST_EFFECTS, "crash"),
    has_item=False,
    has_resource=True,
    names=0,
    by_resource=True,
    bound=True,
)


class StreamKind(Kind):
    """Samples from many sources, mixed for one consumer."""

    name = "stream"
    summary = "a multiplexer over many sources, like pescador; it keeps no position (for that, see consumers)"
    item_noun = "sample"
    is_stream = True
    resource_noun = "source"
    settings = (
        Setting("sources", count(1, _limits.RESOURCES), 100, "how many"),
        Setting(
            "active",
            count(1, _limits.RESOURCES),
            None,
            f"open at once in a stochastic mux; by default {_DEFAULT_ACTIVE}",
        ),
        Setting(
            "mux",
            choice("stochastic", "shuffled", "round-robin", "chain"),
            "stochastic",
            "how sources are mixed",
        ),
        Setting(
            "mode",
            choice("with-replacement", "single-active", "exhaustive"),
            "with-replacement",
            "may a source be active twice at once, once at a time, or once only; an exhaustive stream ends",
        ),
        Setting("weights", array(number(1e-100, 1e100), 1), None, "of the sources; a shorter array repeats"),
        Setting("rate", or_word(count(1, _limits.SAMPLES), "all"), 16, "the mean samples of one activation"),
        Setting(
            "activation", choice("binomial", "poisson", "constant"), "binomial", "how that number varies"
        ),
        Setting(
            "length",
            or_word(random_amount(count(0, _limits.SAMPLES), whole=True), "endless"),
            1000,
            "the samples that a source holds",
        ),
        Setting("prune", SWITCH, True, "a stochastic mux drops for good a source that yields nothing"),
        Setting(
            "parameters",
            TEXT,
            "file=shard-{id}.npy",
            "the text by which an error can name a source; {id} is the source's id",
        ),
        Setting("open", RANDOM_SPAN, "5ms", "the time to open a source"),
        Setting("consume", RANDOM_SPAN, "2ms", "the consumer's time for a sample"),
        Setting("prefetch", count(1, _limits.RESOURCES), 32, "samples that may be read ahead"),
    )
    sites = (
        _OPEN,
        _OPEN._replace(
            name="read",
            doc="a sample is read from a source",
            effects=(*_OPEN.effects, *DATA_EFFECTS, "duplicate"),
            has_item=True,
            main=True,
        ),
    )
    metrics = {
        "throughput_per_s": "samples delivered",
        "stalls": "times that the consumer found the buffer empty",
        "stalled_s": "the time that it then waited",
        "pruned": "sources dropped for yielding nothing",
        "quarantined": "sources set aside by a policy",
        "mix_drift": "total variation distance, 0 to 1, from the mix of sources in the run without faults",
        "mix_drift_untouched": "the same, among the sources that no fault touched",
    }
    workload_settings = (
        Setting("items", count(1, _limits.SAMPLES), 10_000, "the samples that the consumer asks for"),
        Setting("duration", RANDOM_SPAN, "1ms", "the time to read one"),
    )
    reads_files = False

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        settings = plan.settings
        active = settings["active"] or min(_DEFAULT_ACTIVE, settings["sources"])
        if active > settings["sources"] and settings["mode"] != "with-replacement":
            reading.complain(("system", "active"), f"{active} is more than the {settings['sources']} sources")
        if len(settings["weights"] or ()) > settings["sources"]:
            reading.complain(
                ("system", "weights"), f"has more entries than the {settings['sources']} sources"
            )
        return amended(plan, settings=settings | {"active": active})

    def resource_count(self, plan: Plan) -> int:
        return int(plan.settings["sources"])

    def simulate_together(self, plan: Plan, seeds: Sequence[int], watch: Watch) -> list[Outcome]:
        return [self.simulate(plan, seed, watch) for seed in seeds]

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        settings = dict(plan.settings)
        parameters = settings.pop("parameters")
        kernel = assemble(plan, seed, Ledger(plan.recipe["items"], 0, kept=_limits.SAMPLE_ROWS), watch)
        system = Stream(kernel, None, read=plan.recipe["duration"], **settings)
        kernel.run()

        def label(source: int) -> str:
            return f"{source} ({parameters.replace('{id}', str(source))})" if parameters else str(source)

        outcome = self.close(system, plan, None)
        outcome.resource_label, outcome.shares = label, np.frombuffer(system.delivered_table, np.int64)
        return outcome

    def compare(self, outcome: Outcome, baseline: Outcome) -> dict[str, float]:
        assert outcome.shares is not None and baseline.shares is not None
        untouched = outcome.resource_states & ResourceState.WAS_HIT == 0
        return {
            "mix_drift": _distance(outcome.shares, baseline.shares),
            "mix_drift_untouched": _distance(outcome.shares[untouched], baseline.shares[untouched]),
        }


def _distance(counts: NDArray[np.int64], others: NDArray[np.int64]) -> float:
    """The total variation distance, from 0 to 1, between two sets of counts of samples by source."""
    if not counts.any() or not others.any():
        return float(counts.any() != others.any())
    return float(np.abs(counts / counts.sum() - others / others.sum()).sum() / 2)


KIND = StreamKind()
