"""The table of simulated Slurm commands. They mimic Slurm 24.11, and tests/slurm/ compares them with it."""

from collections.abc import Callable, Sequence

from chaos._schedulers.call import Call, Command, Failed, NotSimulated, Reply
from chaos._schedulers.options import GnuOptions, HelpRequested, Options
from chaos._schedulers.sites import ACCOUNTING, CONTROLLER
from chaos._schedulers.slurm import (
    accounts,
    allocations,
    sacct,
    sbatch,
    sbcast,
    scancel,
    scontrol,
    sinfo,
    sprio,
    squeue,
    srun,
    submission,
)
from chaos._schedulers.slurm.daemons import NO_CONTROLLER
from chaos._schedulers.slurm.notation import VERSION


def _command(
    name: str,
    run: Callable[[Call], Reply],
    options: GnuOptions,
    before_outage: str,
    *,
    daemon: str = CONTROLLER,
    is_query: bool = False,
) -> Command:
    """Declares a command. `before_outage` is the prefix of its error message when its daemon is down."""

    def read(args: Sequence[str]) -> tuple[Options, list[str]] | None:
        """The parsed arguments, or None if the command would stop at its options."""
        try:
            return options.parse(name, args, stop_at_operand=name in submission.OPTIONS)
        except (HelpRequested, Failed):
            return None
        except NotSimulated:  # the option may be one that the scenario says to ignore
            return Options(), list(args)

    def needs(args: Sequence[str]) -> Sequence[str]:
        """The daemons that this invocation contacts. With --clusters, it asks accounting first."""
        given = read(args)
        if given is None or (name == "scontrol" and scontrol.is_local(given[1])):
            return ()
        return (ACCOUNTING, daemon) if daemon == CONTROLLER and "clusters" in given[0] else (daemon,)

    def reads_stdin(args: Sequence[str]) -> bool:
        given = read(args) if name == "sbatch" else None
        # A lone colon begins the options of the next component of a heterogeneous job.
        while given and given[1][:1] == [":"] and "wrap" not in given[0]:
            given = read(given[1][1:])
        return given is not None and "wrap" not in given[0] and given[1][:1] in ([], ["/dev/stdin"])

    def run_or_describe(call: Call) -> Reply:
        try:
            return run(call)
        except HelpRequested as question:
            flags = "".join(f"  {flag}\n" for flag in options.simulated())
            return Reply(
                [
                    f"slurm {VERSION}\n"
                    if str(question) == "version"
                    else f"Usage: {name} [OPTION]...\n{flags}"
                ]
            )

    return Command(
        run_or_describe,
        before_outage + (NO_CONTROLLER if daemon == CONTROLLER else "Connection refused"),
        is_query,
        reads_stdin,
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
    "sprio": _command("sprio", sprio.sprio, sprio.OPTIONS, sprio.OUTAGE, is_query=True),
}
# These act on nodes, so they exist only where jobs really run.
RUNNING_COMMANDS = {
    name: _command(name, run, submission.OPTIONS[name], submission.REFUSAL[name])
    for name, run in (("srun", srun.srun), ("salloc", allocations.salloc))
} | {"sbcast": _command("sbcast", sbcast.sbcast, sbcast.OPTIONS, "sbcast: error: ")}
