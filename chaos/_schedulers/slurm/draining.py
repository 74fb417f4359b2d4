"""`scontrol update NodeName=...`, with which an administrator takes nodes out of use and puts them back."""

from collections.abc import Sequence

from chaos._schedulers.call import Call, Failed, Reply
from chaos._schedulers.slurm import daemons

_ERROR = "slurm_update error: "
# For each State= that takes a node out of service, the state that we give the node.
_TAKES_OUT = {"DRAIN": "DRAIN", "FAIL": "DRAIN", "DOWN": "DOWN"}
_PUTS_BACK = ("RESUME", "UNDRAIN", "IDLE")
_NOT_SIMULATED = ("NORESP", "FUTURE", "POWER", "CANCEL_REBOOT", "ALLOC", "MIXED")


def update_nodes(call: Call, words: Sequence[str]) -> Reply:
    """Drains or resumes nodes.

    This needs `system.administrator`. The exception is a permissive cluster (`Configuration.grants`), for
    which the scenario neither describes hardware nor sets `strict`.
    """
    queue, given = call.queue, {word.partition("=")[0].lower(): word.partition("=")[2] for word in words}
    if not (queue.config.is_administered or queue.config.grants):
        daemons.ask_controller(call, _ERROR)
        queue.note("scontrol refused to change a node; system.administrator allows that")
        raise Failed(f"{_ERROR}Invalid user id")
    names, typed = given.pop("nodename", None) or given.pop("node", ""), given.pop("state", "")
    state, reason = typed.upper(), given.pop("reason", "").strip('"')
    if given or not state or state.startswith(_NOT_SIMULATED):
        raise call.not_simulated("change of a node", " ".join(words))
    if state not in (*_TAKES_OUT, *_PUTS_BACK):
        raise Failed(
            f"Invalid input: state={typed}\nRequest aborted\n"
            "Valid states are: NoResp DRAIN FAIL FUTURE RESUME POWER_DOWN POWER_UP UNDRAIN\n"
            "Not all states are valid given a node's prior state"
        )
    if state in _TAKES_OUT and not reason:
        raise Failed("You must specify a reason when DOWNING or DRAINING a node. Request denied")
    daemons.ask_controller(call, _ERROR)
    try:
        nodes = queue.config.find_nodes(names) if names.upper() != "ALL" else range(len(queue.config.nodes))
    except ValueError as error:
        queue.note(f"scontrol refused a change: {error}, unless system.slurm_conf gives them your names")
        raise Failed(f"{_ERROR}Invalid node name specified") from None
    in_use = [node for node in nodes if node not in queue.drained and not queue.cluster.is_down(node)]
    for node in nodes:
        queue.drain(node, _TAKES_OUT.get(state), reason)
    # Resuming a node that was neither drained nor down is an error, though the others are resumed.
    if in_use and state == "RESUME":
        raise Failed(f"{_ERROR}Invalid node state specified")
    return Reply()
