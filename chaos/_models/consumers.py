"""The declaration of `kind = "consumers"`: a Kafka-like group that reads partitions and commits offsets."""

from functools import partial

from chaos import _limits
from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System
from chaos._core.records.ledger import Names
from chaos._core.systems.consumers import Consumers
from chaos._engine.kind import Kind, amended, with_defaults
from chaos._engine.metrics import Metric
from chaos._engine.outcome import Disorder, Outcome
from chaos._engine.plan import EFFECTS, REQUEST_EFFECTS, Plan, SiteSpec, resource_site
from chaos._settings import POSITIVE_SPAN, SPAN, SWITCH, Reading, Setting, choice, count, number, or_word
from chaos._units import format_duration
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN
from chaos._workloads.table import Workload


def _request(name: str, doc: str, *more_effects: str) -> SiteSpec:
    """The site of a consumer's request to the broker."""
    return SiteSpec(
        name,
        doc,
        (*REQUEST_EFFECTS, *more_effects),
        has_item=False,
        has_resource=True,
        names=Names.NAMES_SITE | Names.NAMES_RESOURCE,
        by_resource=True,
        bound=True,
    )


class ConsumersKind(Kind):
    """Records in partitions, read by a Kafka consumer group or by the workers of a data loader."""

    name = "consumers"
    summary = "a group that reads partitions and commits positions, like Kafka's or a resumable data loader"
    item_noun = "record"
    is_stream = True
    resource_noun = "consumer"
    caller_noun = "consumer"
    settings = (
        Setting(
            "partitions", count(1, _limits.RESOURCES), 8, "or shards; each is read in order by one owner"
        ),
        Setting(
            "skew",
            number(0, 100),
            None,
            "the k-th partition gets records at random, in proportion to 1 / k^skew; by default all in turn",
        ),
        Setting("retention", SPAN, None, "a record is deleted this long after it arrives; by default never"),
        Setting("consumers", count(1, _limits.RESOURCES), 4, "how many"),
        Setting("batch", count(1, _limits.ITEMS), 20, "the most records in one fetch, and so in one commit"),
        Setting("prefetch", count(0, 1024), 0, "batches fetched ahead of the one being processed"),
        Setting("in_flight", count(1, 1024), 1, "records of one batch that are processed side by side"),
        Setting(
            "commit",
            choice("before", "after", "after-all", "transactional"),
            "after",
            "when a batch is committed: as it is fetched, once its last record is processed, once all its "
            "records are, or together with their effects",
        ),
        Setting("fetch_time", RANDOM_SPAN, 0, "of one fetch"),
        Setting("commit_time", RANDOM_SPAN, 0, "of one commit"),
        Setting("heartbeat", POSITIVE_SPAN, "3s", "the time between a consumer's heartbeats"),
        Setting("session_timeout", POSITIVE_SPAN, "45s", "a consumer not heard for this long is expelled"),
        Setting(
            "poll_timeout",
            or_word(POSITIVE_SPAN, "never"),
            "5m",
            "a consumer that takes longer over a batch leaves the group",
        ),
        Setting(
            "static_membership",
            SWITCH,
            False,
            "a replacement takes over a dead consumer's session and partitions",
        ),
        Setting("rebalance", SPAN, 0, "the time to share out the partitions, once every member has rejoined"),
        Setting(
            "await_commit", SWITCH, True, "a consumer gives up partitions only after its last commit's reply"
        ),
        Setting(
            "fence",
            choice("nothing", "commits", "writes"),
            "commits",
            "what is refused from a consumer that has lost the partition; `writes` includes commits",
        ),
        Setting("replace", or_word(RANDOM_SPAN, "never"), "10s", "the time to replace a dead consumer"),
        Setting(
            "allowed_deaths",
            count(0, _limits.ATTEMPTS),
            None,
            "a record fails once more consumers than this have died processing it; by default no limit",
        ),
    )
    sites = (
        _request("fetch", "a batch is read from a partition", "crash", "corrupt", "truncate", "duplicate"),
        SiteSpec(
            "process",
            "a record is processed, and its effect written",
            EFFECTS,
            has_resource=True,
            main=True,
            staged=True,
            runs_on="consumer",
            bound=True,
        ),
        _request("commit", "a batch's position is committed", "crash"),
        _request(
            "heartbeat", "a consumer tells the group that it is alive; a failure is a missed beat"
        )._replace(one_way=True, propagates=True),
        resource_site(
            "consumer", "a consumer; a crash loses its buffer, and a delay or hang stops its heartbeats"
        ),
    )
    metrics = {
        "rebalances": Metric(
            "times that the partitions were shared out again", better="lower", compared=True
        ),
        "rebalancing_s": "the time that the group spent on those",
        "max_lag": Metric(
            "the most records that had arrived and were not behind a committed position", better="lower"
        ),
        "mean_lag_s": Metric("from a record's arrival until it was first reported as done", better="lower"),
        "max_lag_s": "the longest such time",
        "redelivered": "records fetched again",
        "expired": "lost records that retention deleted",
        "out_of_order": "records that first took effect after a later one of their partition",
        "fenced": "commits and writes refused, as their consumer had lost the partition",
        "consumer_deaths": "crashes and restarts",
    }
    workload_settings = with_defaults(generate.SETTINGS, items=1000, duration="100ms")

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        settings, consumers = plan.settings, plan.settings["consumers"]
        if settings["heartbeat"] >= settings["session_timeout"]:
            reading.complain(
                ("system", "session_timeout"),
                f"must be longer than the {format_duration(settings['heartbeat'])} between heartbeats",
            )
        if consumers * (settings["prefetch"] + 1) > _limits.RESOURCES:
            reading.complain(
                ("system", "prefetch"), f"at most {_limits.RESOURCES:,} batches in all can be buffered"
            )
        if consumers * settings["in_flight"] > _limits.RESOURCES:
            reading.complain(
                ("system", "in_flight"), f"at most {_limits.RESOURCES:,} records can be in flight"
            )
        batch = min(settings["batch"], plan.recipe["items"] if plan.workload is None else len(plan.workload))
        if settings["commit"] == "transactional" and consumers * batch > _limits.EDGES:
            reading.complain(
                ("system", "batch"), f"open transactions can hold {_limits.EDGES:,} records in all"
            )
        if plan.workload is None:
            unused = generate.edge_count(plan.recipe) or plan.recipe["size"].a != 1
        else:
            unused = plan.workload.parents is not None or plan.workload.size is not None
        note = "sizes and dependencies are not used: a record waits only for those before it in its partition"
        return amended(plan, note if unused else None)

    def resource_count(self, plan: Plan) -> int:
        return int(plan.settings["consumers"])

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Consumers:
        return Consumers(kernel, workload, **plan.settings)

    def close(self, system: System, plan: Plan, workload: Workload | None) -> Outcome:
        assert isinstance(system, Consumers)
        outcome, sink = super().close(system, plan, workload), system.sink
        # Report out-of-order records only where order is promised: with one record in flight at a time, or
        # with transactional commits.
        if plan.settings["in_flight"] == 1 or plan.settings["commit"] == "transactional":
            outcome.disorder = Disorder(sink.out_of_order, sink.first_late, sink.overtaken_by)
        if outcome.ledger.open and workload is not None:
            outcome.lost_at = partial(_lost_at, system, workload, plan.settings["retention"])
        return outcome


def _lost_at(
    system: Consumers, workload: Workload, retention_ns: int | None, record: int
) -> tuple[str, int] | None:
    """Why and when the record was lost, or None if no consumer has moved past it."""
    if not (found := system.whereabouts(record)):
        return None
    phrase, time_ns = found
    reason = phrase.rpartition(" ")[0]  # without the "at" or "before" that leads to the time
    if retention_ns is not None and reason == "deleted by retention":
        # `whereabouts` says when a consumer noticed the deletion, which may be much later.
        time_ns = retention_ns + (0 if workload.submit_ns is None else int(workload.submit_ns[record]))
    return reason, time_ns


KIND = ConsumersKind()
