"""The options that sbatch, srun and salloc share, and the code that validates them and builds a `Job`."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from chaos import _limits
from chaos._schedulers.call import Call, Failed, whole_number
from chaos._schedulers.components import separate_nodes
from chaos._schedulers.jobs import MOST_JOBS, Job
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import daemons, dependencies, gpus, notation, resources, shapes, times
from chaos._schedulers.slurm.refusal import Refused
from chaos._units import SECOND_NS

# The options that the three commands share. docs/schedulers.md lists those that are accepted and change
# nothing, and a test checks that list.
_SHARED = """
    A,account= acctg-freq= !autocomplete= b,begin= !bb= !bbf= !cluster-constraint= D,chdir=
    M,cluster,clusters= comment= !container= !container-id= !context= contiguous C,constraint=
    S,core-spec= cores-per-socket= cpu-freq= cpus-per-gpu= c,cpus-per-task= deadline= delay-boot=
    d,dependency= m,distribution= x,exclude= exclusive? extra= B,extra-node-info= gpu-bind= gpu-freq=
    G,gpus= gpus-per-node= !gpus-per-socket= gpus-per-task= gres= gres-flags= h,help hint= H,hold
    J,job-name= L,licenses= mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu=
    mincpus= network= nice? k,no-kill? F,nodefile= w,nodelist= N,nodes= n,ntasks= ntasks-per-core=
    ntasks-per-gpu= tasks-per-node,ntasks-per-node= ntasks-per-socket= !ntasks-per-tres= oom-kill-step?
    O,overcommit s,oversubscribe parsable p,partition= prefer= priority= profile= q,qos= Q,quiet reboot
    reservation= resv-ports? !segment= signal= sockets-per-node= !spread-job stepmgr switches=
    thread-spec= threads-per-core= t,time= time-min= tmp= tres-bind= tres-per-task= use-min-nodes
    v,verbose V,version usage wckey= """
_FOR_PROCESSES = "e,error= export= i,input= open-mode= o,output= propagate? test-only "
OPTIONS = {
    "sbatch": GnuOptions(
        _SHARED
        + _FOR_PROCESSES
        + """a,array= !batch= export-file= get-user-env? gid= ignore-pbs kill-on-invalid-dep= no-requeue
        requeue uid= W,wait wait-all-nodes= wrap=""",
        code=255,
    ),
    "srun": GnuOptions(
        _SHARED.replace(" parsable", "")
        + _FOR_PROCESSES
        + """accel-bind= !bcast? bcast-exclude= compress? cpu_bind,cpu-bind= X,disable-status !epilog=
        exact external-launcher pack-group,het-group= I,immediate? interactive
        jobid= K,kill-on-bad-exit? l,label
        T,threads= mpi= msg-timeout= multi-prog !Z,no-allocate overlap E,preserve-env !prolog= pty?
        quit-on-interrupt r,relative= send-libs? slurmd-debug= !task-epilog= !task-prolog= treewidth=
        u,unbuffered W,wait= whole !x11?""",
        code=255,
    ),
    "salloc": GnuOptions(
        _SHARED.replace(" parsable", "")
        + "bell I,immediate? K,kill-command? no-bell no-shell wait-all-nodes= !x11?",
        code=255,
    ),
}
REFUSAL = {
    "sbatch": "sbatch: error: Batch job submission failed: ",
    "srun": "srun: error: Unable to allocate resources: ",
    "salloc": "salloc: error: Job submit/allocate failed: ",
}
# The variables that stand for options, after SBATCH_, SLURM_ or SALLOC_.
_VARIABLES = {
    "ACCOUNT": "account", "ARRAY_INX": "array", "CLUSTERS": "clusters", "CONSTRAINT": "constraint",
    "CPUS_PER_GPU": "cpus-per-gpu", "ERROR": "error", "EXCLUSIVE": "exclusive", "EXPORT": "export",
    "GPUS": "gpus", "GPUS_PER_NODE": "gpus-per-node", "GPUS_PER_TASK": "gpus-per-task", "GRES": "gres",
    "IGNORE_PBS": "ignore-pbs", "INPUT": "input", "JOB_NAME": "job-name", "MEM_PER_CPU": "mem-per-cpu",
    "MEM_PER_GPU": "mem-per-gpu", "MEM_PER_NODE": "mem", "NO_REQUEUE": "no-requeue",
    "OPEN_MODE": "open-mode", "OUTPUT": "output", "OVERCOMMIT": "overcommit", "PARTITION": "partition",
    "QOS": "qos", "REQUEUE": "requeue", "RESERVATION": "reservation", "SIGNAL": "signal",
    "TIMELIMIT": "time", "WAIT": "wait", "WCKEY": "wckey", "HINT": "hint", "DISTRIBUTION": "distribution",
    "GPU_BIND": "gpu-bind", "TRES_BIND": "tres-bind", "TRES_PER_TASK": "tres-per-task", "MPI_TYPE": "mpi",
    "THREADS_PER_CORE": "threads-per-core", "USE_MIN_NODES": "use-min-nodes",
}  # fmt: skip
# What a component of a heterogeneous job takes over from the one before it.
_PASSED_ON = """account begin chdir clusters comment deadline dependency error export hold immediate
    input job-name kill-on-bad-exit label mpi nice no-requeue open-mode output priority qos quiet
    requeue signal time time-min wckey overlap"""
# The options whose value must be a whole number above 0.
_COUNTS = (
    "ntasks", "cpus-per-task", "ntasks-per-node", "mincpus", "cpus-per-gpu", "ntasks-per-gpu",
    "ntasks-per-core", "ntasks-per-socket", "sockets-per-node", "cores-per-socket", "threads-per-core",
)  # fmt: skip
_MAIL = "none|begin|end|fail|requeue|all|invalid_depend|stage_out|time_limit(_[985]0)?|array_tasks"
# One method of --distribution.
_WAYS = r"(block|cyclic|fcyclic|arbitrary|plane=\d+|\*|pack|nopack)"


def _matching(pattern: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text, re.IGNORECASE):
            raise ValueError(text)

    return check


def parse_warning(text: str) -> tuple[int, int, bool]:
    """Parses `--signal=[{R|B}:]SIGNAL[@SECONDS]` into the tuple that `Job.warning` holds.

    B sends the signal to the batch script instead of the steps, and R is ignored. SECONDS is the time before
    the job's limit, 60 by default.
    """
    found = re.fullmatch(r"(?:([RB]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", text.upper())
    number = notation.parse_signal(found[2]) if found else None
    if not found or not number:
        raise ValueError(text)
    return number, int(found[3] or 60) * SECOND_NS, "B" in (found[1] or "")


# For each option whose value the command itself checks, a function that raises ValueError on a bad value.
_CHECKS: Mapping[str, Callable[[str], object]] = {
    **dict.fromkeys(("time", "time-min"), times.parse_limit_ns),
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu", "tmp"), notation.parse_memory_mb),
    "signal": parse_warning,
    "mail-type": _matching(rf"(.*,)?({_MAIL})(,.*)?"),
    "open-mode": _matching("[at].*"),
    "kill-on-invalid-dep": _matching("yes|no"),
    "exclusive": _matching("|exclusive|oversubscribe|user|mcs|topo"),
    "distribution": _matching(rf"{_WAYS}([:,]{_WAYS})*"),
}


def read_components(call: Call) -> list[tuple[Options, list[str]]]:
    """The options and operands of each component. A lone colon stands between two.

    sbatch and salloc have one command, so a colon within that command is an ordinary argument.
    """
    found: list[tuple[Options, list[str]]] = []
    words = list(call.args)
    while True:
        options, operands = OPTIONS[call.name].parse(call.name, words, call.ignored, stop_at_operand=True)
        if ":" not in (operands if call.name == "srun" else operands[:1]):
            return [*found, (options, operands)]
        found.append((options, operands[: operands.index(":")]))
        words = operands[operands.index(":") + 1 :]


def passed_on(components: Sequence[Options]) -> None:
    """Copies the `_PASSED_ON` options from each heterogeneous component to the next, unless it sets them."""
    for earlier, later in itertools.pairwise(components):
        later.update(
            {name: earlier[name] for name in _PASSED_ON.split() if name in earlier.keys() - later.keys()}
        )


def from_environment(call: Call, prefix: str, *written: Options) -> Options:
    """The options that variables give.

    `written` has the options from the command line and the script. If those ask for memory in one way, the
    variables for the other ways are ignored.
    """
    options = Options()
    overruled = shapes.MEMORY_OPTIONS * any(name in one for one in written for name in shapes.MEMORY_OPTIONS)
    if "SLURM_CLUSTERS" in call.env:
        options.add("clusters", call.env["SLURM_CLUSTERS"])
    for variable, name in _VARIABLES.items():
        if prefix + variable in call.env and (name not in overruled or any(name in one for one in written)):
            options.add(name, call.env[prefix + variable])
    return options


def merged(call: Call, *layers: Options) -> Options:
    """Merges layers of options. A later layer wins, but every value is checked, as in the real commands."""
    options = Options()
    for name, value in (pair for layer in layers for pair in layer.given):
        _check(call, name, value)
        options.pop({"requeue": "no-requeue", "no-requeue": "requeue"}.get(name, name), None)
        options.add(name, value)
    for entry in options.listed("tres-per-task"):
        kind, amount = re.split("[=:](?=[^=:]*$)|$", entry, maxsplit=1)
        if kind != "cpu" and not kind.startswith("gres/gpu"):
            raise call.not_simulated("kind of --tres-per-task", kind)
        options[name := "cpus-per-task" if kind == "cpu" else "gpus-per-task"] = amount
        _check(call, name, amount)
    if "verbose" in options and "quiet" in options:
        raise Failed(f"{call.name}: error: don't specify both --verbose (-v) and --quiet (-Q)")
    if "oversubscribe" in options and options.get("exclusive") in ("", "exclusive"):
        raise Failed(f"{call.name}: fatal: --exclusive and --oversubscribe options are mutually exclusive")
    if len({"mem", "mem-per-cpu", "mem-per-gpu"} & set(options)) > 1:
        raise Failed(f"{call.name}: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
    return options


def _check(call: Call, name: str, value: str) -> None:
    error = f"{call.name}: error: "
    try:
        if name in ("begin", "deadline"):
            times.parse_moment_ns(call, value)
        elif name in _CHECKS:
            _CHECKS[name](value)
    except ValueError as why:
        before = f"{why}\n" if name in ("begin", "deadline") else ""
        raise Failed(f"{before}{error}Invalid --{name} specification", 255) from None
    if name in _COUNTS and not 0 < (whole_number(value) or 0) < 2**31:
        raise Failed(f'{error}Invalid numeric value "{value}" for --{name}.')
    if name == "nodes":
        if re.fullmatch(r"[0-9]+([,:-][0-9]+)*[,:][0-9]+", value):
            raise call.not_simulated("list of node counts", value)
        try:
            least, most = shapes.parse_node_count(value)
        except ValueError:
            raise Failed(f'{error}"{value}" is not a valid node count', 255) from None
        if most < least:
            raise Failed(f"{error}Maximum node count {most} is less than minimum node count {least}", 255)
    if name == "distribution" and "arbitrary" in value.lower() and call.queue.runs_jobs:
        raise call.not_simulated("distribution", value)
    if name == "hint" and value not in ("compute_bound", "memory_bound", "multithread", "nomultithread"):
        raise Failed(f'{error}unrecognized --hint argument "{value}", see --hint=help')
    if name in ("gpu-bind", "tres-bind"):
        gpus.binding(call, {name: value})
    if name in ("uid", "gid"):
        raise Failed(f"{error}--{name} only permitted by root user", 255)


def jobs_for(call: Call, components: Sequence[Options], count: int = 1) -> tuple[list[Job], str]:
    """A job for each component, and any warning. `count` is the number of tasks of an array."""
    passed_on(components)
    made = [_job_for(call, options, count) for options in components]
    jobs = [job for job, _ in made]
    if jobs[1:]:
        if not separate_nodes(jobs, partial(call.queue.cluster.fit, now=False)):
            raise call.not_simulated("heterogeneous job whose components must share nodes,", jobs[0].name)
        for job in jobs:
            job.components = jobs
    return jobs, "".join(warning for _, warning in made)


def _job_for(call: Call, options: Options, count: int) -> tuple[Job, str]:
    daemons.check_cluster(call, options)
    _, warning = shapes.shape_of(call, options)
    for name, flag in (("core-spec", "-S"), ("thread-spec", "--thread-spec")):
        warning += (
            f"{call.name}: error: Ignoring {flag} since it's not allowed by configuration "
            "(AllowSpecResourcesUsage = No)\n"
        ) * (name in options)
    before = "allocation failure: " if "test-only" in options else REFUSAL[call.name]
    daemons.ask_controller(call, before)
    try:
        job = _job(call, options)
        _check_room(call, count)
    except Refused as refusal:
        if refusal.note:
            call.queue.note(f"{call.name} refused a job: {refusal.note}")
        detail = f"{call.name}: error: {refusal.detail}\n" if refusal.detail else ""
        raise Failed(f"{warning}{detail}{before}{refusal}") from None
    return job, warning


def _check_room(call: Call, count: int) -> None:
    total = len(call.queue.active) + count
    if total > MOST_JOBS:
        raise Refused("Resource temporarily unavailable")
    if total > (call.queue.config.submit_limit or MOST_JOBS):
        raise Refused(
            "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
            "AssocMaxSubmitJobLimit",
            note="it would pass system.submit_limit",
        )


def _job(call: Call, options: Options) -> Job:
    config = call.queue.config
    details = {
        **options,
        "account": account(call, options.get("account", "")),
        "qos": qos(call, options.get("qos", "")),
        "chdir": str(Path(call.cwd, options.get("chdir", ""))),
        "nice": _nice(options.get("nice", "0")),
        "submit line": " ".join((call.name, *call.args)),
    }
    if "reboot" in options and config.is_strict:
        raise Refused("Access/permission denied", "rebooting of nodes is only allowed for admins")
    if options.get("reservation") and config.is_strict:
        raise Refused(
            "Requested reservation is invalid", note="with system.strict, there are no reservations"
        )
    licenses = resources.licenses(call, options.get("licenses", ""))
    request, details["shape"] = resources.request(call, options, is_held="hold" in options)
    job = Job(options["job-name"], request, details=details, licenses=licenses)
    job.hold = "JobHeldUser" if "hold" in options else None
    job.may_requeue = call.name == "sbatch" and "no-requeue" not in options
    job.may_requeue &= "requeue" in options or config.requeues
    job.outlives_nodes = options.get("no-kill", "off") != "off"
    if request.misfit and not job.hold:
        call.queue.note(f"a job waits for ever, for {request.misfit}: see its partition in system.slurm_conf")
    job.dies_if_never_met = options.get("kill-on-invalid-dep", "").lower() == "yes"
    job.warning = parse_warning(options["signal"]) if "signal" in options else None
    _set_times(call, options, job)
    job.after, job.needs_one = dependencies.parse(call, options.get("dependency", ""), job)
    return job


def account(call: Call, name: str) -> str:
    return _one_of(
        call.queue.config.accounts,
        name,
        "Invalid account or account/partition combination specified",
        "accounts",
    )


def qos(call: Call, name: str) -> str:
    return _one_of(call.queue.config.qos, name, "Invalid qos specification", "qos") or "normal"


def _one_of(declared: tuple[str, ...], name: str, refusal: str, key: str) -> str:
    """Validates an account or QOS against those that the scenario declares under `system.KEY`.

    If none is declared, any name is accepted. An empty name gets the first declared one.
    """
    if not declared or not name:
        return name or next(iter(declared), "")
    if found := next((one for one in declared if one.lower() == name.lower()), None):
        return found
    raise Refused(refusal, note=f"system.{key} has no {name!r}")


def _nice(text: str) -> int:
    if re.match("-0*[1-9]", text):
        raise Refused("Invalid --nice value")
    return (whole_number(text) or 0) if text else 100  # Slurm's value for a bare --nice


def _set_times(call: Call, options: Options, job: Job) -> None:
    partition, now_ns = job.request.partition, call.queue.now_ns
    job.limit_ns = partition.default_time_ns or partition.max_time_ns
    if "time" in options:
        job.limit_ns = times.parse_limit_ns(options["time"])
    least_ns = times.parse_limit_ns(options.get("time-min", "0"))
    if least_ns and job.limit_ns and least_ns > job.limit_ns:
        raise Refused("Invalid time-min specification (exceeds job's time or other limits)")
    if least_ns and partition.max_time_ns and least_ns <= partition.max_time_ns:
        job.limit_ns = min(job.limit_ns or partition.max_time_ns, partition.max_time_ns)
    job.begin_ns = min(times.parse_moment_ns(call, options.get("begin", "now")), _limits.TIME_NS)
    if "deadline" in options:
        job.deadline_ns = times.parse_moment_ns(call, options["deadline"])
        if job.deadline_ns < max(job.begin_ns, now_ns) + (least_ns or job.limit_ns or 0):
            raise Refused("Requested time limit is invalid (missing or exceeds some limit)")
