"""Sets a kernel up with a plan's sites, faults and policies."""

from collections.abc import Sequence
from typing import Any

from chaos._core.base.draws import Shape, stream_key
from chaos._core.kernel.calendar import Calendar
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.faults import AT_RANDOM, Effect, Fault, Per
from chaos._core.records.ledger import Ledger
from chaos._core.records.site import Site
from chaos._engine.plan import (
    CHECKPOINT_SITES,
    LACKS_MEMORY,
    LOST_POWER,
    PREEMPTED,
    FaultPlan,
    Plan,
    SiteSpec,
    Watch,
    per_plan,
)

_SCHEDULERS_CAUSES = {"preempt": PREEMPTED, "out-of-memory": LACKS_MEMORY}
Ids = Sequence[int] | Sequence[str] | None


def assemble(plan: Plan, seed: int, ledger: Ledger, watch: Watch, item_ids: Ids = None) -> Kernel:
    """Builds the kernel for one run. `kernel.faults` is in the order of `plan.faults`.

    The items that a fault lists are looked up in `item_ids`, or taken as indices if that is None. The
    resources that it lists are always indices. A system that discovers its items as it runs passes no
    `item_ids`, and calls the fault's `add_item` later.
    """
    if watch.times:
        ledger.keep_times()
    kernel = Kernel(
        seed,
        ledger,
        limit_ns=plan.time_limit_ns,
        trace=watch.trace,
        traced_item=watch.traced_item,
        whole_rows=watch.whole_rows,
    )
    kernel.on_progress, kernel.event_budget, kernel.item_ids = watch.progress, plan.patience or 0, item_ids
    for spec in _resources_first(plan):
        kernel.add_site(Site(spec, kernel.sites[spec.runs_on] if spec.runs_on else None))
    closures: list[Any] = []  # announced maintenance windows, in which no work may be scheduled
    for index, fault_plan in enumerate(plan.faults):
        fault = _fault(fault_plan, index, kernel, item_ids)
        kernel.faults.append(fault)
        if fault_plan.values["rate"] > 0:
            closures += fault_plan.closures
            for name in fault_plan.sites:
                kernel.sites[name].add_fault(fault)
            for name in fault_plan.trigger_sites:
                kernel.sites[name].add_trigger(fault)
    for policy_plan in plan.policies:
        policy = policy_plan.make()
        for name in policy_plan.sites:
            kernel.sites[name].add_policy(policy)
    if closures:
        kernel.calendar = Calendar(kernel, closures)
    # These sites exist only where the checkpoint policy is used.
    if CHECKPOINT_SITES[0] in plan.sites:
        from chaos._core.parts.saver import Saver

        Saver(kernel)
    return kernel


@per_plan
def _resources_first(plan: Plan) -> list[SiteSpec]:
    return sorted(plan.sites, key=lambda spec: not spec.is_resource)


def indices_of(wanted: Sequence[int | str] | None, ids: Ids) -> list[int] | None:
    """The indices of the wanted ids. Ids that do not exist are left out."""
    if wanted is None:
        return None
    if ids is None:
        return [int(one) for one in wanted if str(one).isdecimal() and int(one) < 2**31]
    names = {str(one) for one in wanted}
    return [index for index, one in enumerate(ids) if str(one) in names]


def _fault(plan: FaultPlan, index: int, kernel: Kernel, item_ids: Ids) -> Fault:
    values = plan.values
    # The kernel lacks some effects of real code, so map each to one that it has. For `warn` and `shift`, the
    # kernel only decides when the fault hits; the runtime then prints the warning or moves the clock.
    if values["effect"] == "warn":
        values = values | {"effect": "delay", "by": (Shape.CONSTANT, 0, 0), "message": None}
    elif cause := _SCHEDULERS_CAUSES.get(values["effect"]):  # a failure at any point of the work
        into_ns = AT_RANDOM if values["into"] is None else values["into"]
        values = values | {"effect": "fail", "message": cause, "into": into_ns}
    elif values["effect"] == "power-loss":
        values = values | {"effect": "crash", "message": LOST_POWER}
    elif values["effect"] == "shift":  # the kernel only selects; the runtime sets the clock
        values = values | {"effect": "hang", "by": None}
    window = values["during"]
    texts = {
        name: kernel.ledger.intern(values[name]) for name in ("message", "value") if values[name] is not None
    }
    return Fault(
        index,
        stream_key(kernel.seed, f"fault.{plan.name}"),
        Effect[f"EFFECT_{values['effect'].upper()}"],
        per=Per[f"PER_{values['per'].upper()}"],
        items=indices_of(values["items"], item_ids),
        resources=indices_of(values["resources"], None),
        into_ns=values["into"],
        window_ns=window if isinstance(window, tuple) else None,
        lasts_ns=window["lasts"] if isinstance(window, dict) else None,
        outages=None if values["outages"] is None else plan.replay,
        **{name: values[name] for name in ("mtbf", "group", "repair", "announced", "above")},
        **texts,
        **{
            name: values[name]
            for name in ("silent", "after_effect", "sticky", "by", "keep", "rate", "attempts", "nth", "every")
        },
    )
