"""The [system] table of a workflow."""

from chaos._runtime.command_settings import command_settings
from chaos._runtime.common_settings import (
    ENV,
    FILES,
    FOLDER,
    LINE,
    LOG,
    NETWORK,
    PATTERNS,
    STOP_AT,
    TWICE,
    WRITABLE,
)
from chaos._runtime.service_settings import SERVICES
from chaos._schedulers import configuration, hours
from chaos._settings import POSITIVE_SPAN, SWITCH, Setting

SETTINGS = (
    Setting("run", LINE, None, "the command, whose changes to files only this run sees", required=True),
    Setting("outputs", PATTERNS, [], "the files that the run owes: names or patterns"),
    Setting("once", PATTERNS, [], "files whose lines record side effects: each must come as without faults"),
    Setting("accept", LINE, None, "judges the outputs by its exit code; $BASELINE holds the baseline's"),
    Setting("resume", LINE, None, "what a restart policy at main runs; by default, run again"),
    Setting("folder", FOLDER, None, "where it starts; by default the scenario's"),
    SERVICES,
    FILES,
    WRITABLE,
    *command_settings(commands=["slurm"]),
    ENV,
    NETWORK,
    LOG,
    STOP_AT,
    TWICE,
    Setting("plain", SWITCH, False, "every job is run; none is replayed from the baseline"),
    Setting("command_time", POSITIVE_SPAN, "100ms", "the virtual time that each scheduler command takes"),
    Setting("watchdog", POSITIVE_SPAN, "10m", "real time with no progress, before a run is inconclusive"),
    hours.PRICE,
    *configuration.settings(like_slurm=True),
)
