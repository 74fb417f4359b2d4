"""Slurm's commands, after the manual pages of release 22.05."""

from collections.abc import Callable

from chaos._schedulers.call import Call, Command, Reply
from chaos._schedulers.slurm.sacct import sacct
from chaos._schedulers.slurm.sbatch import sbatch
from chaos._schedulers.slurm.scontrol import scancel, scontrol
from chaos._schedulers.slurm.squeue import sinfo, squeue

_DOWN = "Unable to contact slurm controller (connect failure)"


def _command(run: Callable[[Call], Reply], outage: str, *, is_query: bool = False) -> Command:
    def versioned(call: Call) -> Reply:
        return Reply(["slurm 22.05.8\n"]) if list(call.args) in (["-V"], ["--version"]) else run(call)

    return Command(versioned, outage, is_query)


COMMANDS = {
    "sbatch": _command(sbatch, f"sbatch: error: Batch job submission failed: {_DOWN}"),
    "squeue": _command(squeue, f"slurm_load_jobs error: {_DOWN}", is_query=True),
    "sacct": _command(
        sacct, "sacct: error: Problem talking to the database: Connection refused", is_query=True
    ),
    "scancel": _command(scancel, f"scancel: error: Kill job error: {_DOWN}"),
    "scontrol": _command(scontrol, f"slurm_load_jobs error: {_DOWN}", is_query=True),
    "sinfo": _command(sinfo, f"slurm_load_partitions: {_DOWN}", is_query=True),
}
