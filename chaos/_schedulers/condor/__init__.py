"""HTCondor's commands, modelled on its manual pages."""

from chaos._schedulers.call import Command
from chaos._schedulers.condor.machines import condor_drain, condor_status
from chaos._schedulers.condor.schedd import ACTIONS, act, condor_q
from chaos._schedulers.condor.submit import condor_submit, reads_stdin

_NO_SCHEDD = "ERROR: Failed to connect to local queue manager"

COMMANDS = {
    "condor_status": Command(condor_status, "Error: communication error", is_query=True),
    "condor_submit": Command(condor_submit, _NO_SCHEDD, reads_stdin=reads_stdin),
    "condor_q": Command(condor_q, "-- Failed to fetch ads from: schedd", is_query=True),
    "condor_drain": Command(condor_drain, "ERROR: Can't connect to startd"),
    **{name: Command(act, _NO_SCHEDD) for name in ACTIONS},
}
