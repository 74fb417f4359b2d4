"""Slurm's commands, as release 24.11 answers them. tests/slurm/ compares the two."""

import re
from collections.abc import Callable, Sequence

from chaos._schedulers.call import Call, Command, Reply
from chaos._schedulers.options import GnuOptions
from chaos._schedulers.sites import ACCOUNTING, CONTROLLER
from chaos._schedulers.slurm import (
    accounts,
    sacct,
    sbatch,
    scancel,
    scontrol,
    sinfo,
    squeue,
    srun,
    submission,
)
from chaos._schedulers.slurm.daemons import NO_CONTROLLER
from chaos._schedulers.slurm.notation import VERSION

_NAMES_A_CLUSTER = re.compile(r"-M|--clusters?(=|$)")


def _command(
    name: str,
    run: Callable[[Call], Reply],
    options: GnuOptions,
    before_outage: str,
    *,
    daemon: str = CONTROLLER,
    is_query: bool = False,
) -> Command:
    """`before_outage` is what the command prints before the cause, when it cannot reach its daemon."""

    def about_itself(args: Sequence[str]) -> str | None:
        if list(args[:1]) in (["-V"], ["--version"]):
            return f"slurm {VERSION}\n"
        if list(args[:1]) in (["--help"], ["--usage"]):
            return f"Usage: {name} [OPTION]...\n" + "".join(f"  {flag}\n" for flag in options.simulated())
        return None

    def needs(args: Sequence[str]) -> Sequence[str]:
        if about_itself(args) or (name == "scontrol" and scontrol.is_local(args)):
            return ()
        return (
            (ACCOUNTING, daemon)
            if daemon == CONTROLLER and any(map(_NAMES_A_CLUSTER.match, args))
            else (daemon,)
        )

    return Command(
        lambda call: Reply([text]) if (text := about_itself(call.args)) else run(call),
        before_outage + (NO_CONTROLLER if daemon == CONTROLLER else "Connection refused"),
        is_query,
        lambda args: name == "sbatch" and not about_itself(args) and sbatch.reads_stdin(args),
        needs,
        before_outage + "Socket timed out on send/recv operation",
    )


_LOAD_JOBS = "slurm_load_jobs error: "
_DATABASE = "error: Problem talking to the database: "
COMMANDS = {
    "sbatch": _command("sbatch", sbatch.sbatch, submission.OPTIONS["sbatch"], submission.REFUSAL["sbatch"]),
    "squeue": _command("squeue", squeue.squeue, squeue.OPTIONS, _LOAD_JOBS, is_query=True),
    "sacct": _command(
        "sacct", sacct.sacct, sacct.OPTIONS, f"sacct: {_DATABASE}", daemon=ACCOUNTING, is_query=True
    ),
    "scancel": _command("scancel", scancel.scancel, scancel.OPTIONS, "scancel: error: Kill job error: "),
    "scontrol": _command("scontrol", scontrol.scontrol, scontrol.OPTIONS, _LOAD_JOBS, is_query=True),
    "sinfo": _command("sinfo", sinfo.sinfo, sinfo.OPTIONS, "slurm_load_partitions: ", is_query=True),
    "sacctmgr": _command(
        "sacctmgr",
        accounts.sacctmgr,
        accounts.SACCTMGR,
        f"sacctmgr: {_DATABASE}",
        daemon=ACCOUNTING,
        is_query=True,
    ),
    "sshare": _command("sshare", accounts.sshare, accounts.SSHARE, accounts.NO_SHARES, is_query=True),
    "sstat": _command("sstat", sacct.sstat, sacct.SSTAT, f"sstat: error: {_LOAD_JOBS}", is_query=True),
    "sprio": _command("sprio", squeue.sprio, squeue.SPRIO, "Couldn't get priority factors: ", is_query=True),
}
# These start processes, so they exist only where jobs really run.
RUNNING_COMMANDS = {
    name: _command(name, run, submission.OPTIONS[name], submission.REFUSAL[name])
    for name, run in (("srun", srun.srun), ("salloc", srun.salloc))
}
