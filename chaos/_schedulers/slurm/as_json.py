"""The `--json` output of squeue, sacct, sinfo and scontrol.

It follows Slurm's schema data_parser/v0.0.42, but omits most keys whose values are not simulated.
"""

import json
import re
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from chaos._schedulers.call import About, Call, Cell, Part, Reply
from chaos._schedulers.hardware import Partition
from chaos._schedulers.jobs import Exit, Job, Step
from chaos._schedulers.slurm import nodes, notation
from chaos._schedulers.slurm.times import MINUTE_NS, epoch_s
from chaos._schedulers.slurm.view import JobView, step_name
from chaos._units import SECOND_NS

_Object = dict[str, Any]
_TRES_IDS = {"cpu": 1, "mem": 2, "node": 4, "billing": 5, "gres/gpu": 1001}
# Finds the state in the JSON text, for a fault that corrupts it.
_STATE = re.compile(r'("(?:job_state|current|state)": \[\s*")(\w+)')


def _number(value: float | None) -> _Object:
    """Slurm's JSON form of an optional number."""
    return {"set": value is not None, "infinite": False, "number": value or 0}


def _limit(limit_ns: int | None) -> _Object:
    return _number(limit_ns // MINUTE_NS) if limit_ns else _number(None) | {"infinite": True}


def _exit(exit_: Exit | None) -> _Object:
    code, number = exit_ or Exit()
    name = signal.Signals(number).name[3:] if 0 < number < 32 else ""
    return {
        "status": ["SIGNALED" if number else "ERROR" if code else "SUCCESS"],
        "return_code": _number(None if number else code),
        "signal": {"id": _number(number or None), "name": name},
    }


def _document(
    call: Call, key: str, entries: Iterable[tuple[Sequence[Job], _Object]], **more: object
) -> Reply:
    major, minor, micro = notation.VERSION.split(".")
    meta = {
        "plugin": {"type": "", "name": "", "data_parser": "data_parser/v0.0.42"}
        | {"accounting_storage": "accounting_storage/slurmdbd"},
        "client": {"source": "", "user": call.queue.user, "group": call.queue.user},
        "command": [call.name, *call.args],
        "slurm": {"version": {"major": major, "micro": micro, "minor": minor}, "release": notation.VERSION}
        | {"cluster": call.queue.config.name},
    }
    parts: list[Part] = [f'{{\n  "{key}": [']
    for place, (jobs, entry) in enumerate(entries):
        parts += (
            "," * bool(place),
            About(jobs),
            *_with_cells(("\n" + _text(entry)).replace("\n", "\n    ")),
            About(),
        )
    rest = _text({**more, "meta": meta, "errors": [], "warnings": []})
    return Reply([*parts, f"\n  ],{rest[1:]}\n"])


def _text(value: object) -> str:
    return json.dumps(value, indent=2).replace("/", "\\/")


def _with_cells(text: str) -> Iterator[Part]:
    """Splits JSON text into parts, with each state in a `Cell` so that a fault can corrupt it."""
    for place, piece in enumerate(_STATE.split(text)):
        # The split gives threes: other text, the key before a state, and the state.
        yield Cell("State", piece) if place % 3 == 2 else piece


def jobs(call: Call, views: Sequence[JobView]) -> Reply:
    now = _number(epoch_s(call, call.queue.now_ns))
    return _document(
        call, "jobs", ((v.jobs, _job(v)) for v in views), last_backfill=_number(0), last_update=now
    )


def _job(v: JobView) -> _Object:
    job, attempt, shape = v.job, v.attempt, v.shape
    texts = {
        "account": "account", "command": "command", "comment": "comment", "excluded_nodes": "exclude",
        "extra": "extra", "features": "constraint", "licenses": "licenses", "prefer": "prefer",
        "qos": "qos", "required_nodes": "nodelist", "resv_name": "reservation", "wckey": "wckey",
        "current_working_directory": "chdir",
    }  # fmt: skip
    moments = {
        "accrue_time": attempt.eligible_ns, "deadline": job.deadline_ns, "eligible_time": attempt.eligible_ns,
        "end_time": v.end_ns, "start_time": v.start_ns, "submit_time": attempt.submit_ns,
        "suspend_time": None,
        "preempt_time": None,
    }  # fmt: skip
    allocation = [
        {"index": place, "name": v.config.node(node).name, "cpus": {"count": cpus, "used": 0}}
        for place, (node, cpus) in enumerate(attempt.places.items())
    ]
    held = {
        "count": len(allocation),
        "list": v.nodes,
        "whole": job.request.is_exclusive,
        "allocation": allocation,
    }
    return {
        **{name: v.asked(option, "") for name, option in texts.items()},
        **{name: _number(epoch_s(v.call, time_ns)) for name, time_ns in moments.items()},
        "array_job_id": _number(0 if job.task is None else job.group),
        "array_task_id": _number(None if v.is_range else job.task),
        "array_max_tasks": _number(job.throttle or 0),
        "array_task_string": v.tasks if v.is_range else "",
        "batch_flag": job.script is not None,
        "batch_host": v.batch_host,
        "cluster": v.config.name,
        "cpus": _number(v.cpus),
        "cpus_per_task": _number(shape.cpus_per_task),
        "dependency": v.dependency,
        "derived_exit_code": _exit(v.derived_exit),
        "exit_code": _exit(v.exit),
        "failed_node": "" if attempt.failed_node is None else v.config.node(attempt.failed_node).name,
        "gres_detail": [],
        "group_id": notation.UID,
        "group_name": v.user,
        "het_job_id": _number(v.het[0] if v.het else 0),
        "het_job_offset": _number(v.het[1] if v.het else 0),
        "hold": bool(job.hold),
        "job_id": job.id,
        "job_resources": {"nodes": held, "cpus": v.cpus} if allocation else None,
        "job_state": [job.attempt.state, *["COMPLETING"] * job.is_completing],
        "mail_user": v.asked("mail-user", v.user),
        "memory_per_cpu": _number(v.memory_per_cpu_mb or None),
        "memory_per_node": _number(None if v.memory_per_cpu_mb else v.memory_per_node_mb),
        "minimum_cpus_per_node": _number(shape.least_cpus),
        "name": job.name,
        "nice": job.details["nice"],
        "node_count": _number(v.node_count),
        "nodes": v.nodes,
        "partition": job.request.partition.name,
        "priority": _number(v.priority),
        "requeue": job.may_requeue,
        "restart_cnt": v.restarts,
        "standard_error": v.file("error"),
        "standard_input": v.file("input"),
        "standard_output": v.file("output"),
        "state_description": "",
        "state_reason": v.reason.partition(":")[0],
        "tasks": _number(shape.tasks),
        "tasks_per_node": _number(int(v.asked("ntasks-per-node", "0"))),
        "time_limit": _limit(job.limit_ns),
        "tres_alloc_str": v.tres(v.allocated),
        "tres_per_job": v.tres_per_job,
        "tres_per_node": v.tres_per_node,
        "tres_per_task": v.tres_per_task,
        "tres_req_str": v.tres(v.requested),
        "user_id": notation.UID,
        "user_name": v.user,
    }


def accounts(call: Call, views: Sequence[JobView], *, with_steps: bool) -> Reply:
    """What `sacct --json` prints: the jobs as accounting has them."""
    return _document(call, "jobs", ((v.jobs, _account(v, with_steps)) for v in views))


def _amounts(amounts: Mapping[str, int]) -> list[_Object]:
    return [
        {
            "type": name.partition("/")[0],
            "name": name.partition("/")[2],
            "id": _TRES_IDS[name],
            "count": count,
        }
        for name, count in amounts.items()
    ]


_NO_CPU_TIME = {kind: {"seconds": 0, "microseconds": 0} for kind in ("system", "total", "user")}


def _account(v: JobView, with_steps: bool) -> _Object:
    job, attempt = v.job, v.attempt
    moments = {
        "eligible": attempt.eligible_ns,
        "end": attempt.end_ns,
        "start": attempt.start_ns,
        "submission": attempt.submit_ns,
    }
    has_limit = "time" in job.details or attempt.start_ns is not None
    return {
        "account": v.asked("account", ""),
        "comment": {"administrator": "", "job": v.asked("comment", ""), "system": ""},
        "allocation_nodes": len(attempt.places),
        "array": {
            "job_id": 0 if job.task is None else job.group,
            "limits": {"max": {"running": {"tasks": job.throttle or 0}}},
            "task_id": _number(None if v.is_range else job.task),
            # A mask with a bit for each task's index.
            "task": f"0x{sum(1 << (one.task or 0) for one in v.jobs):X}" if v.is_range else "",
        },
        "association": {"account": v.asked("account", ""), "cluster": v.config.name, "partition": ""}
        | {"user": v.user, "id": 4},  # the fixed AssocID that sacct's table shows too
        "cluster": v.config.name,
        "constraints": v.asked("constraint", ""),
        "derived_exit_code": _exit(v.derived_exit),
        "time": {
            "elapsed": v.elapsed_ns // SECOND_NS,
            **{name: epoch_s(v.call, time_ns) for name, time_ns in moments.items()},
            "planned": _number(v.waited_ns // SECOND_NS),
            "suspended": 0,
            "limit": _limit(job.limit_ns) if has_limit else _number(None),
            **_NO_CPU_TIME,
        },
        "exit_code": _exit(attempt.exit),
        "failed_node": "" if attempt.failed_node is None else v.config.node(attempt.failed_node).name,
        "group": v.user,
        "het": {"job_id": v.het[0] if v.het else 0, "job_offset": _number(v.het and v.het[1])},
        "job_id": job.id,
        "name": job.name,
        "nodes": v.nodes or "None assigned",
        "partition": job.request.partition.name,
        "hold": bool(job.hold),
        "priority": _number(v.priority),
        "qos": v.asked("qos"),
        "required": {"CPUs": v.shape.cpus, "memory_per_cpu": _number(v.memory_per_cpu_mb or None)}
        | {"memory_per_node": _number(None if v.memory_per_cpu_mb else v.memory_per_node_mb)},
        "kill_request_user": v.user * attempt.is_cancelled_by_user,
        "restart_cnt": v.restarts,
        "stdin": v.pattern("input"),
        "stdout": v.pattern("output"),
        "stderr": v.pattern("error"),
        "stdout_expanded": v.file("output"),
        "stderr_expanded": v.pattern("error") and v.file("error"),
        "state": {"current": [attempt.state], "reason": "None"},
        "steps": [_step(v, step) for step in attempt.steps if with_steps],
        "submit_line": v.asked("submit line"),
        "tres": {"allocated": _amounts(v.allocated), "requested": _amounts(v.requested)},
        "user": v.user,
        "working_directory": v.asked("chdir"),
    }


def _step(v: JobView, step: Step) -> _Object:
    elapsed_s = ((v.now_ns if step.end_ns is None else step.end_ns) - step.start_ns) // SECOND_NS
    unmeasured: _Object = {kind: [] for kind in ("max", "min", "average", "total")}
    peak = _amounts({"mem": step.peak_memory}) if step.peak_memory and step.end_ns else []
    return {
        "time": {
            "elapsed": elapsed_s,
            "end": _number(epoch_s(v.call, step.end_ns)),
            "start": _number(epoch_s(v.call, step.start_ns)),
        }
        | {"suspended": 0, **_NO_CPU_TIME},
        "exit_code": _exit(step.exit),
        "nodes": {
            "count": len(step.cpus),
            "range": v.config.node_list(step.cpus),
            "list": [v.config.node(node).name for node in step.cpus],
        },
        "tasks": {"count": step.tasks},
        "state": ["RUNNING" if step.end_ns is None else step.state],
        "step": {"id": f"{v.job.id}.{step_name(step)}", "name": step.name},
        "tres": {
            "requested": dict.fromkeys(unmeasured, peak),
            "consumed": unmeasured,
            "allocated": _amounts(v.of_step(step)),
        },
    }


def _partition(call: Call, partition: Partition) -> _Object:
    config, count = call.queue.config, len(partition.nodes)
    return {
        "name": partition.name,
        "nodes": {"allowed_allocation": "", "configured": config.node_list(partition.nodes), "total": count},
        "accounts": {"allowed": "", "deny": ""},
        "qos": {"allowed": "", "deny": "", "assigned": ""},
        "tres": {"billing_weights": "", "configured": nodes.tres(call.queue, partition.nodes)},
        "cpus": {"task_binding": 0, "total": sum(config.nodes[node].cores for node in partition.nodes)},
        "defaults": {
            "time": _limit(partition.default_time_ns) if partition.default_time_ns else _number(None)
        },
        "maximums": {"nodes": _limit(None), "time": _limit(partition.max_time_ns)},
        "priority": {"job_factor": 1, "tier": partition.tier},
        "partition": {"state": [partition.state]},
    }


def partitions(call: Call, chosen: Sequence[Partition]) -> Reply:
    return _document(call, "partitions", (((), _partition(call, partition)) for partition in chosen))


def node_sets(call: Call, sets: Sequence[tuple[Partition, Sequence[nodes.Node]]]) -> Reply:
    """The output of `sinfo --json`: an entry for each group of similar nodes in a partition."""

    def entry(partition: Partition, members: Sequence[nodes.Node]) -> _Object:
        first, count = members[0], len(members)
        taken, idle_cpus = sum(node.cpus_taken for node in members), sum(node.cpus_idle for node in members)
        idle, other = count * (first.state == "idle"), count * (bool(first.reason) and not taken)
        cores, memory_mb = [node.has.cores for node in members], [node.has.memory_mb for node in members]
        return {
            "node": {"state": first.flags},
            "nodes": {"allocated": count - idle - other, "idle": idle, "other": other, "total": count}
            | {"nodes": [node.name for node in members]},
            "cpus": {"allocated": taken, "idle": idle_cpus, "other": sum(cores) - taken - idle_cpus}
            | {"total": sum(cores), "minimum": min(cores), "maximum": max(cores)},
            "memory": {
                "minimum": min(memory_mb),
                "maximum": max(memory_mb),
                "allocated": first.memory_taken_mb,
            },
            "features": {"total": first.features, "active": first.features},
            "gres": {"total": first.gres, "used": first.gres_used},
            "reason": {"description": first.reason},
            "partition": _partition(call, partition),
        }

    return _document(call, "sinfo", (((), entry(*one)) for one in sets))


def node_details(call: Call, chosen: Sequence[nodes.Node]) -> Reply:
    def entry(node: nodes.Node) -> _Object:
        return {
            **dict.fromkeys(("name", "address", "hostname"), node.name),
            **dict.fromkeys(("cpus", "effective_cpus"), node.has.cores),
            "sockets": node.has.socket_count,
            "boards": 1,
            "cores": node.has.cores_per_socket,
            "threads": node.has.threads,
            "weight": node.has.weight,
            **dict.fromkeys(("features", "active_features"), node.has.features),
            "architecture": "x86_64",
            "gres": node.gres,
            "state": node.flags,
            "partitions": node.partitions,
            "real_memory": node.has.memory_mb,
            "reason": node.reason,
            "alloc_memory": node.memory_taken_mb,
            "alloc_cpus": node.cpus_taken,
            "alloc_idle_cpus": node.has.cores - node.cpus_taken,
            "tres": nodes.tres(call.queue, [node.number], counts_nodes=False),
            "version": notation.VERSION,
        }

    return _document(call, "nodes", (((), entry(node)) for node in chosen))


def ping(call: Call, is_up: bool) -> Reply:
    entry = {
        "hostname": "controller",
        "pinged": "UP" if is_up else "DOWN",
        "responding": is_up,
        "latency": 1000,
    }
    return _document(call, "pings", [((), entry | {"mode": "primary", "primary": True})])
