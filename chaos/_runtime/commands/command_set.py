"""The commands that a scenario gives its code: simulated ones, the user's own, and real ones it allows."""

from pathlib import PurePath
from typing import NamedTuple

from chaos._engine.plan import SiteSpec
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Command
from chaos._schedulers.sites import CLUSTER_SITES, DAEMON_SITES, RUNNING_CLUSTER_SITES, STEP, command_site
from chaos._settings import Table

SCHEDULERS = {"slurm": slurm.COMMANDS, "htcondor": condor.COMMANDS}
COMMANDS_OF = {"slurm": {*slurm.COMMANDS, *slurm.RUNNING_COMMANDS}, "htcondor": {*condor.COMMANDS}}
TITLES = {"slurm": "Slurm", "htcondor": "HTCondor"}
# Commands that would act on a real cluster or another machine. They never run unless a scenario provides
# them.
_FOREIGN = {
    *("qsub", "qstat", "qdel", "qalter", "qhold", "qrls", "qrsh", "qlogin", "qacct", "qmod", "pbsdsh"),
    *("msub", "canceljob", "oarsub", "oardel", "llsubmit", "llcancel", "pjsub", "pjdel", "flux"),
    *("bsub", "bjobs", "bkill", "bmod", "bstop", "bresume", "lsrun"),
    *("sattach", "scrontab", "sdiag", "sreport", "strigger"),
    *("condor_submit_dag", "condor_run", "condor_qedit", "condor_vacate", "condor_off", "condor_history"),
    *("ssh", "rsh", "scp", "sftp", "pdsh", "clush"),
}
_DANGEROUS = {*_FOREIGN, *slurm.COMMANDS, *slurm.RUNNING_COMMANDS, *condor.COMMANDS}


class OwnCommand(NamedTuple):
    """An entry "file.py:function" of `system.commands`."""

    name: str
    where: str  # the absolute path of its file, or the name of its module
    source: str | None  # the file's contents, since the run may not see the file, or may change it


class CommandSet:
    """Sorts the commands of a [system] table into `built_in` (simulated), `own` (the user's) and `real`.

    `runs_jobs` is true for a kind that really executes its jobs' scripts. That adds `srun` and `salloc`.
    """

    def __init__(self, settings: Table, *, runs_jobs: bool) -> None:
        self.runs_jobs = runs_jobs
        entries = settings["commands"] or ()
        self.schedulers = [name for name in SCHEDULERS if name in entries]
        self.own = {entry.name: entry for entry in entries if isinstance(entry, OwnCommand)}
        built_in = {name: one for key in self.schedulers for name, one in SCHEDULERS[key].items()}
        built_in |= slurm.RUNNING_COMMANDS if runs_jobs and "slurm" in self.schedulers else {}
        self.built_in: dict[str, Command] = {
            name: one for name, one in built_in.items() if name not in self.own
        }
        # An entry of `allow` is a real program, or a simulated command followed by options for it to ignore.
        allowed = [entry.split() for entry in settings.get("allow") or ()]
        self._ignored = [(words[0], option) for words in allowed for option in words[1:]]
        names = dict.fromkeys(PurePath(words[0]).name for words in allowed if not words[1:])
        self.real = [name for name in names if name not in self.built_in and name not in self.own]
        self.names = [*self.real, *self.built_in, *self.own]
        self.aliases: dict[str, str] = settings["aliases"] or {}

    def patterns(self, *, real: bool) -> list[str]:
        """The names and aliases of the real commands if `real` is true, and else of the simulated ones."""
        known_as = self.aliases | {name: name for name in self.names if name not in self.aliases}
        return [pattern for pattern, name in known_as.items() if (name in self.real) == real]

    def refused(self) -> list[str]:
        return sorted(_DANGEROUS.difference(self.names))

    def may_be_absent(self, name: str) -> bool:
        """Whether a refused command just looks uninstalled to the code that tries it, and the run goes on.

        Without `runs_jobs` that holds only for `_FOREIGN` commands: the scenario must list every other
        command that its code uses, the schedulers' included.
        """
        return self.runs_jobs or name in _FOREIGN

    def ignored_options(self, name: str) -> list[str]:
        return [option for command, option in self._ignored if command == name]

    def sites(self) -> list[SiteSpec]:
        """A site for each command, and the sites of the cluster behind them."""
        return [
            *(
                (RUNNING_CLUSTER_SITES if self.runs_jobs else CLUSTER_SITES)
                if self.built_in or self.own
                else ()
            ),
            *([STEP] if "srun" in self.built_in else ()),
            *(DAEMON_SITES if "slurm" in self.schedulers else ()),
            *(
                command_site(name, name not in self.built_in or self.built_in[name].is_query)
                for name in self.names
            ),
        ]


def remedy(name: str, *, can_allow: bool) -> str:
    """Advice for an error message: how to change the scenario so that a refused command can run."""
    scheduler = next((key for key, commands in SCHEDULERS.items() if name in commands), None)
    if scheduler:
        return f"add {scheduler!r} to system.commands"
    if name in slurm.RUNNING_COMMANDS:
        return "it needs kind = \"workflow\", with 'slurm' in system.commands"
    return "simulate it with a function in system.commands" + f", or add {name!r} to system.allow" * can_allow
