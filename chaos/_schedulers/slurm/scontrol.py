"""scontrol's requests other than `show`: holds, requeueing and changes to jobs."""

import itertools
import re
from collections.abc import Callable, Sequence

from chaos._schedulers.call import Call, Cell, Failed, Reply, whole_number
from chaos._schedulers.jobs import Job
from chaos._schedulers.node_names import ranges
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.sites import CONTROLLER
from chaos._schedulers.slurm import (
    as_json,
    daemons,
    dependencies,
    draining,
    notation,
    resources,
    show,
    submission,
    times,
)
from chaos._schedulers.slurm.refusal import INVALID_ID, Refused
from chaos._schedulers.slurm.view import JobView

OPTIONS = GnuOptions(
    """!autocomplete= a,all M,cluster,clusters= d,details federation F,future h,help hide json? local
    o,oneliner Q,quiet sibling !u,uid= usage v,verbose V,version !yaml?"""
)
_FINISHED = "Job has already finished"
_UNEXPECTED = "Unexpected message received"  # the error for an update while the controller is down
_DENIED = "Access/permission denied"
_NO_ENTITY = (
    "No valid entity in update command\n"
    'Input line must include "NodeName", "PartitionName", "Reservation", "JobId", or "SlurmctldDebug"'
)
_NOT_PENDING = "Job is no longer pending execution"
_FOR_ADMINISTRATORS = ("reconfigure", "shutdown", "create", "delete", "reboot", "setdebug", "takeover")
_NOT_SIMULATED = (
    "listpids",
    "listjobs",
    "liststeps",
    "pidinfo",
    "getaddrs",
    "token",
    "errnumstr",
    "power",
    "abort",
)
# The keys of `scontrol update` that change a job's resource request, each with sbatch's equivalent option.
_REQUESTS = {
    "partition": "partition", "numcpus": "ntasks", "numtasks": "ntasks", "numnodes": "nodes",
    "cpuspertask": "cpus-per-task", "mincpusnode": "mincpus", "minmemorynode": "mem",
    "minmemorycpu": "mem-per-cpu", "features": "constraint", "gres": "gres", "reqnodelist": "nodelist",
    "excnodelist": "exclude",
}  # fmt: skip
# These changes only alter what is shown of the job.
_NOTES = {
    "comment": "comment",
    "mailuser": "mail-user",
    "mailtype": "mail-type",
    "wckey": "wckey",
    "extra": "extra",
}
_FILES = {"stdout": "output", "stderr": "error", "stdin": "input", "workdir": "chdir"}
_OTHER_KEYS = (
    "name",
    "jobname",
    "timelimit",
    "dependency",
    "starttime",
    "eligibletime",
    "nice",
    "requeue",
    "priority",
)
_NOT_FOR_USERS = ("admincomment", "contiguous", "deadline", "oversubscribe")
_KEYS = ("endtime", *_REQUESTS, *_NOTES, *_FILES, *_OTHER_KEYS, *_NOT_FOR_USERS)
_KEYS += ("arraytaskthrottle", "account", "qos", "licenses", "reservationname", "timemin")
_UNSIMULATED_KEYS = ("nodelist", "switches", "taskspernode", "mintmpdisknode", "prefer", "reboot", "shared")
_SHORTEST = {"update": 1}  # the shortest abbreviation of a subcommand, in letters; the default is 3


def is_local(args: Sequence[str]) -> bool:
    """Whether the request needs no controller."""
    return any(word.lower().startswith(("hostname", "hostlist", "version")) for word in args[:2])


def scontrol(call: Call) -> Reply:
    options, words = OPTIONS.of(call)
    daemons.check_cluster(call, options)
    if not words:
        raise call.not_simulated("request", "from standard input")
    typed = words[0].lower()
    verb = next(
        (name for name in (*_VERBS, *_FOR_ADMINISTRATORS, *_NOT_SIMULATED) if name.startswith(typed)), ""
    )
    if verb in _NOT_SIMULATED:
        raise call.not_simulated("request", verb)
    if verb in _FOR_ADMINISTRATORS:
        _not_simulated_for_administrator(call, verb)
        daemons.ask_controller(call, f"slurm_{verb} error: ")
        raise Failed(f"slurm_{verb} error: Invalid user id")
    if not verb or len(typed) < _SHORTEST.get(verb, 3):
        raise Failed(f"invalid keyword: {words[0]}")
    if not words[1:] and verb not in ("ping", "version", "completing"):
        raise Failed(
            "too few arguments for update keyword"
            if verb == "update"
            else f"too few arguments for keyword:{typed}"
        )
    return _VERBS[verb](call, options, words[1:])


def _not_simulated_for_administrator(call: Call, request: str) -> None:
    """Raises NotSimulated if the user is an administrator.

    An ordinary user is simply denied the request, but real Slurm would carry it out for an administrator.
    """
    if call.queue.config.is_administered:
        raise call.not_simulated("request", request)


def _ping(call: Call, options: Options, words: list[str]) -> Reply:
    is_up = CONTROLLER not in call.outages
    if "json" in options:
        return as_json.ping(call, is_up)
    return Reply(
        ["Slurmctld(primary) at controller is ", Cell("State", "UP" if is_up else "DOWN"), "\n"],
        int(not is_up),
    )


def _find(call: Call, text: str) -> list[Job]:
    key, _, name = text.partition("=")
    if key.lower() in ("name", "jobname"):
        return [job for job in call.queue.active.values() if job.name == name and job.system == "slurm"]
    try:
        return notation.Named.parse(name or text).remembered(call.queue)
    except ValueError:
        return []


def _each(call: Call, words: Sequence[str], change: Callable[[Job], None], last_words: str = "") -> Reply:
    """Applies `change` to each job that `words` name, and reports refusals; those of an array, by task.

    If `last_words` is given, it prefixes a final error line that repeats the cause of the last failure.
    """
    texts, said, cause = notation.split_ids(",".join(words)), "", ""
    unheard = f"{_UNEXPECTED} for job {texts[0]}" + f"\n{last_words}{_UNEXPECTED}" * bool(last_words)
    daemons.ask_controller(call, unheard, cause="")
    for text in texts:
        jobs, refusals = _find(call, text), {}
        for job in jobs:
            try:
                if "_" in text and job.end_ns is None:
                    call.queue.unfold(job)
                change(job)
            except Refused as refusal:
                refusals[job] = str(refusal)
        call.queue.reconsider([job for job in jobs if job not in refusals])
        if len(jobs) > 1:
            for why, same in itertools.groupby(refusals, refusals.get):
                said += f"{jobs[0].group}_{ranges(job.task or 0 for job in same)}: {why}\n"
        elif refusals or not jobs:
            cause = refusals[jobs[0]] if jobs else INVALID_ID
            said += f"{cause} for job {text}\n"
    return Reply(
        code=int(bool(said)), error=said + (f"{last_words}{cause}\n" if cause and last_words else "")
    )


def _set_hold(reason: str | None) -> Callable[[Call, Options, list[str]], Reply]:
    def change(job: Job) -> None:
        if job.end_ns is not None:
            raise Refused(_FINISHED)
        job.hold = reason

    return lambda call, options, words: _each(call, words, change, "slurm_suspend error: ")


def _requeue(hold: str | None) -> Callable[[Call, Options, list[str]], Reply]:
    def run(call: Call, options: Options, words: list[str]) -> Reply:
        def change(job: Job) -> None:
            if job.script is None:
                raise Refused("Only batch jobs are accepted or processed")
            if not job.may_requeue:
                raise Refused("Requested operation is presently disabled")
            if job.attempt.state == "PENDING":
                raise Refused("Job is pending execution")
            if "incomplete" in words and job.state == "COMPLETED":
                raise Refused(_FINISHED)
            job.hold = hold
            call.queue.requeue(job)

        words = [word.lower() for word in words]
        if any(word.startswith("state=") for word in words):
            raise call.not_simulated("request", "requeuehold State=")
        # If no job is named, "?" stands in, and is refused as an invalid id.
        return _each(call, [word for word in words if word != "incomplete"] or ["?"], change)

    return run


def _deny(call: Call, options: Options, words: list[str]) -> Reply:
    _not_simulated_for_administrator(call, " ".join(call.args))

    def change(job: Job) -> None:
        raise Refused(_DENIED)

    return _each(call, words, change)


def _notify(call: Call, options: Options, words: list[str]) -> Reply:
    def tell(job: Job) -> None:
        if job.state != "RUNNING":
            raise Refused(_FINISHED)
        job.work.notify(job, " ".join(words[1:]))

    return _each(call, words[:1], tell)


def _wait_job(call: Call, options: Options, words: list[str]) -> Reply:
    """`scontrol wait_job`, which waits for a running job's nodes to boot. Here they are always up."""
    daemons.ask_controller(call, "slurm_load_jobs error: ")
    if not any(job.state == "RUNNING" for job in _find(call, words[0])):
        raise call.not_simulated("request", "wait_job, for a job that is not running")
    return Reply(error=f"scontrol: Nodes are ready for job {words[0]}\n")


def _completing(call: Call, options: Options, words: list[str]) -> Reply:
    daemons.ask_controller(call, "slurm_load_jobs error: ")
    views = [JobView(call, [job]) for job in notation.all_jobs(call.queue) if job.is_completing]
    return Reply(
        [
            f"JobId={v.job.id} EndTime={v.at(v.end_ns)} "
            f"CompletingTime={times.span(v.now_ns - (v.end_ns or 0))} Nodes(COMPLETING)={v.nodes} \n"
            for v in views
        ]
    )


def _write(call: Call, options: Options, words: list[str]) -> Reply:
    if not "batch_script".startswith(words[0].lower()) or not words[1:]:
        raise call.not_simulated("request", f"write {' '.join(words)}")
    daemons.ask_controller(call, "scontrol: error: job script retrieval failed: ")
    jobs = _find(call, words[1])
    if not jobs or jobs[0].script is None:
        raise Failed(f"job script retrieval failed: {INVALID_ID}", 0)
    name = words[2] if words[2:] else f"slurm-{jobs[0].id}.sh"
    if name == "-":
        return Reply([jobs[0].script])
    try:
        call.queue.files.write(call.cwd / name, jobs[0].script.encode(errors="surrogateescape"))
    except OSError as error:
        raise Failed(f"scontrol: error: failed to open file `{name}`: {error}") from None
    return Reply([f"batch script for job {jobs[0].id} written to {name}\n"])


def _update(call: Call, options: Options, words: list[str]) -> Reply:
    if "=" not in words[0] and words[1:]:
        words = [f"{words[0]}={words[1]}", *words[2:]]
    ids, changes = "", []
    for word in words:
        key, sign, value = re.split(r"([-+]?)=|$", word, maxsplit=1)
        key = key.lower()
        if key in ("nodename", "node"):
            return draining.update_nodes(call, words)
        if key == "partitionname" or (key == "reservationname" and not ids):
            _not_simulated_for_administrator(call, f"update {word}")
            daemons.ask_controller(call, "slurm_update error: ")
            raise Failed("slurm_update error: Invalid user id")
        if len(key) >= 3 and "jobid".startswith(key):
            ids = value
        elif key in _UNSIMULATED_KEYS:
            raise call.not_simulated("change", word)
        elif name := next(
            (one for one in (key, *_KEYS) if one in _KEYS and len(key) >= 3 and one.startswith(key)), None
        ):
            changes.append((name, (sign or "") + value))
        elif not ids and word is words[-1]:
            raise Failed(_NO_ENTITY)
        else:
            raise Failed(f"Update of this parameter is not supported: {word}\nRequest aborted")
    # Without JobId=, the first Name= selects the jobs, and is not itself a change.
    if not ids and (names := [value for name, value in changes if name in ("name", "jobname")]):
        ids, changes = f"name={names[0]}", [one for one in changes if one[1] != names[0]]
    if not ids or not changes:
        raise Failed("No changes specified" if ids else _NO_ENTITY)

    def change(job: Job) -> None:
        if job.end_ns is not None:
            raise Refused(_FINISHED)
        job.details = dict(job.details)  # copy it, since an array's tasks share one
        for name, value in changes:
            try:
                _change(call, job, name, value)
            except ValueError:
                shown = "TimeLimit" if name == "timelimit" else name
                raise Failed(f"scontrol: error: Invalid {shown} value") from None

    return _each(call, [ids], change)


def _change(call: Call, job: Job, name: str, value: str) -> None:
    """Applies one change. Raises ValueError for a bad value, and Refused if the controller would refuse."""
    if name in _NOT_FOR_USERS:
        _not_simulated_for_administrator(call, f"update {name}")
        raise Refused(_DENIED)
    if name in _NOTES:
        job.details[_NOTES[name]] = value
    elif name in ("name", "jobname"):
        job.name = value
    elif name == "requeue":
        job.may_requeue = bool(int(value))
    elif name == "arraytaskthrottle":
        job.throttle = int(value)
    elif name == "timelimit":
        _change_limit(call, job, value)
    elif name == "endtime":
        if job.start_ns is None:
            raise Refused("Job is not running")
        minutes = max((times.parse_moment_ns(call, value) - job.start_ns) // times.MINUTE_NS, 1)
        _change_limit(call, job, str(minutes))
    elif name == "priority":
        if int(value):
            raise Refused("Job is in held state, pending scheduler release" if job.hold else _DENIED)
        job.hold = "JobHeldUser"
    elif job.attempt.state == "PENDING":
        _change_waiting(call, job, name, value)
    elif name == "numnodes":
        if (whole_number(value) or 0) <= len(job.attempt.places):
            raise call.not_simulated("change", "NumNodes, of a running job")
        raise Refused("Requested operation not supported on this system")
    elif (name, value) != ("partition", job.request.partition.name):
        raise Refused(_NOT_PENDING)


def _change_limit(call: Call, job: Job, value: str) -> None:
    sign = {"+": 1, "-": -1}.get(value[:1], 0)
    limit_ns = times.parse_limit_ns(value[abs(sign) :])
    if sign:
        limit_ns = job.limit_ns and max(job.limit_ns + sign * (limit_ns or 0), times.MINUTE_NS)
    is_raised = job.limit_ns and (limit_ns is None or limit_ns > job.limit_ns)
    if job.attempt.state != "PENDING" and is_raised and not call.queue.config.is_administered:
        raise Refused(_DENIED)
    job.limit_ns, job.details["time"] = limit_ns, str((limit_ns or 0) // times.MINUTE_NS)


def _change_waiting(call: Call, job: Job, name: str, value: str) -> None:
    if name in _FILES:
        job.details[_FILES[name]] = value
    elif name == "dependency":
        job.after, job.needs_one = dependencies.parse(call, value, job)
    elif name in ("starttime", "eligibletime"):
        job.begin_ns = times.parse_moment_ns(call, value)
    elif name == "timemin":
        times.parse_limit_ns(value)
        job.details["time-min"] = value
    elif name == "licenses":
        wanted = resources.licenses(call, value)
        call.queue.take_back(job)
        job.licenses, job.details["licenses"] = wanted, value
    elif name == "reservationname":
        if value and call.queue.config.is_strict:
            raise Refused("Requested reservation is invalid")
        job.details["reservation"] = value
    elif name == "nice":
        # As in Slurm, no value means 100, and a user may not give a negative one.
        if whole_number(value or "100") is None:
            raise Refused(_DENIED)
        job.details["nice"] = int(value or 100)
    elif name in ("account", "qos"):
        job.details[name] = (submission.account if name == "account" else submission.qos)(call, value)
    else:
        asked = Options()
        asked.add(_REQUESTS[name], value)
        try:
            details = job.details | submission.merged(call, asked)
            details.pop({"minmemorynode": "mem-per-cpu", "minmemorycpu": "mem"}.get(name, ""), None)
            request, shape = resources.request(call, details, is_held=bool(job.hold))
        except Failed:
            raise ValueError(value) from None
        job.request, job.details = request, details | {"shape": shape}
        if name == "partition" and "time" not in details:
            job.limit_ns = job.request.partition.max_time_ns


_VERBS: dict[str, Callable[[Call, Options, list[str]], Reply]] = {
    "show": show.show,
    "update": _update,
    "hold": _set_hold("JobHeldUser"),
    "uhold": _set_hold("JobHeldUser"),
    "release": _set_hold(None),
    "requeue": _requeue(None),
    "requeuehold": _requeue("job requeued in held state"),
    "suspend": _deny,
    "resume": _deny,
    "top": _deny,
    "notify": _notify,
    "wait_job": _wait_job,
    "completing": _completing,
    "ping": _ping,
    "write": _write,
    "version": lambda call, options, words: Reply([f"slurm {notation.VERSION}\n"]),
}
