"""sprio, which lists the priorities of pending jobs. Priorities are not simulated, so every factor is 0."""

from chaos._schedulers.call import Call, Reply
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import columns, daemons, notation, squeue
from chaos._schedulers.slurm.columns import Layout
from chaos._schedulers.slurm.view import JobView

OPTIONS = GnuOptions(
    """!autocomplete= h,noheader j,jobs? l,long M,cluster,clusters= n,norm o,format= S,sort=
    p,partition,partitions= u,users,user= !v,verbose V,version !w,weights federation help !helpformat
    local sib,sibling usage"""
)
OUTAGE = "Couldn't get priority factors from controller: "
# Each priority factor's heading and format letter. The lower-case letter shows its normalized value.
_FACTORS = {"AGE": "A", "ASSOC": "B", "FAIRSHARE": "F", "JOBSIZE": "J", "PARTITION": "P", "QOS": "Q"}
_FIELDS = columns.fields(
    {
        "JobID JOBID i": lambda v: v.job.id,
        "Partition PARTITION r": lambda v: v.job.request.partition.name,
        "Priority PRIORITY Y": lambda v: v.priority,
        "Account ACCOUNT o": lambda v: v.asked("account"),
        "User USER u": lambda v: v.user,
        "Nice NICE N": lambda v: v.asked("nice", "0"),
        "QOSName QOSNAME n": lambda v: v.asked("qos"),
        "SITE SITE S": "0",
        "NormPriority PRIORITY y": "0.00000000",
        "TRES TRES T": "",
        "NormTRES TRES t": "",
        **{f"{heading} {heading} {letter}": "0" for heading, letter in _FACTORS.items()},
        **{f"Norm{heading} {heading} {letter.lower()}": "0.0000000" for heading, letter in _FACTORS.items()},
    }
)


def _default_format(options: Options) -> str:
    if "long" not in options:
        return "%.15i %9r " + "%.8u " * ("user" in options) + ("%10y" if "norm" in options else "%.10Y %.10S")
    if "norm" in options:
        return "%.15i %9r %.8u %.8o %10y %10a %10b %10f %10j %10p %10n %10q %20t"
    return "%.15i %9r %.8u %.8o %.10Y %.10S %.10A %.10B %.10F %.10J %.10P %.10n %.10Q %.11N %.20T"


def sprio(call: Call) -> Reply:
    options = squeue.read_options(call, OPTIONS)
    named = squeue.named_jobs(call, options.get("jobs", ""))
    daemons.ask_controller(call, OUTAGE, code=255)
    # Only eligible jobs are listed, not those that are held or wait for a dependency or a begin time.
    waiting = [
        job
        for job in call.queue.active.values()
        if job.system == "slurm" and job.state == "PENDING" and job.reason in ("Resources", "None")
    ]
    if named and not waiting:
        return Reply(["Unable to find jobs matching user/id(s) specified\n"])
    wanted = {job for one in named for job in one.jobs(call.queue)}
    is_own = any(notation.is_user(call, name) for name in options.listed("user") or [call.queue.user])
    jobs = squeue.matching(call, options, [job for job in waiting if is_own and (job in wanted or not named)])
    views = [JobView(call, bundle) for bundle in notation.bundles(jobs)]
    columns.sort_rows(views, options.get("sort", "i"), {}, _FIELDS)
    layout = Layout.of(call, options, _FIELDS, _default_format(options))
    return layout.table(call, options, views, is_dated=False)
