"""Makes a command fail with Slurm's own error message if slurmctld or slurmdbd is down."""

from chaos._schedulers.call import Call, Failed
from chaos._schedulers.options import Options
from chaos._schedulers.sites import ACCOUNTING, CONTROLLER
from chaos._units import SECOND_NS

NO_CONTROLLER = "Unable to contact slurm controller (connect failure)"
_TRYING_NS = 9 * SECOND_NS  # for each request, with the default MessageTimeout of 10 s


def ask_controller(
    call: Call, before: str, *, cause: str = NO_CONTROLLER, requests: int = 1, code: int = 1
) -> None:
    """Fails the command if slurmctld is down, and otherwise does nothing.

    The error message is the prefix `before` followed by `cause`, unless the fault has its own message.
    `requests` is how many requests the real command would send; each takes _TRYING_NS to fail.
    """
    if CONTROLLER in call.outages:
        raise Failed(call.outages[CONTROLLER] or before + cause, code, after_ns=requests * _TRYING_NS)


def ask_accounting(call: Call, *more: str) -> None:
    """Fails the command if slurmdbd is down. `more` has extra lines for the error message."""
    if ACCOUNTING in call.outages:
        causes = (
            "_open_persist_conn: failed to open persistent connection to host:127.0.0.1:6819: "
            "Connection refused",
            "Sending PersistInit msg: Connection refused",
            *more,
        )
        raise Failed(
            call.outages[ACCOUNTING] or "\n".join(f"{call.name}: error: {cause}" for cause in causes)
        )


def check_cluster(call: Call, options: Options) -> None:
    """With `--clusters`, a command first looks the cluster up in accounting."""
    if "clusters" not in options:
        return
    fatal = "" if call.name == "sbatch" else f"\n{call.name}: fatal: Could not get cluster information"
    try:
        ask_accounting(
            call,
            "Sending PersistInit msg: Connection refused",
            "DBD_GET_CLUSTERS failure: Connection refused",
            "Problem talking to database",
            "There is a problem talking to the database: Connection refused.  Only local cluster "
            "communication is available, remove --cluster from your command line or contact your admin "
            "to resolve the problem.",
        )
    except Failed as failure:
        raise Failed(f"{failure}{fatal}") from None
    if call.queue.config.is_strict and not {call.queue.config.name, "all"} & set(options.listed("clusters")):
        name = options["clusters"]
        call.queue.note(f"the cluster is called {call.queue.config.name}, unless system.slurm_conf names it")
        raise Failed(
            f"{call.name}: error: No cluster '{name}' known by database.\n"
            f"{call.name}: error: '{name}' can't be reached now, or it is an invalid entry for --cluster.  "
            f"Use 'sacctmgr list clusters' to see available clusters.{fatal}"
        )
