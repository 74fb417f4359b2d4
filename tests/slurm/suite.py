"""The differential suite's cases: shell lines, each with the answer that a real Slurm gave.

A case is a file in cases/. A line that starts with `$ ` is run, all of a case in one shell. The answer
follows it: `> ` output, `! ` error output, `? ` an exit code other than 0. Lines that start with `#` are
remarks, but `# site: NAME` chooses one of `SITES`, and `# event: NAME` says what the shell function
`cause` brings about. Every case meets a fresh Slurm, so job ids need no normalising.
"""

import difflib
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

CASES = Path(__file__).parent / "cases"
USER = "tester"
OUTAGE_S = {"controller": 140, "accounting": 20}
REPAIR_S = 8
CRASHES = {"crash": "node001", "crash2": "node002"}  # by event, the node that goes down

# Each site twice: as lines of slurm.conf, and as a scenario's settings. Nodes have 32 cores.
_BATCH = "PartitionName=batch Nodes=ALL Default=YES"
_OWN_CONF = Path(__file__).parent / "slurm.conf"  # this one site is given to both in the same words
SITES = {
    "plain": (["SelectTypeParameters=CR_CPU", "NodeName=node[001-002]", _BATCH], {}),
    "forgetful": (
        ["SelectTypeParameters=CR_CPU", "MinJobAge=2", "KillWait=3", "NodeName=node[001-002]", _BATCH],
        {"min_job_age": "2s", "kill_wait": "3s"},
    ),
    "preempting": (
        [
            "SelectTypeParameters=CR_CPU",
            "PreemptType=preempt/partition_prio",
            "PreemptMode=REQUEUE",
            "NodeName=node[001-002]",
            _BATCH,
            "PartitionName=urgent Nodes=ALL PriorityTier=9 Hidden=YES AllowGroups=root",
        ],
        {},
    ),
    "administered": (
        ["SelectTypeParameters=CR_CPU", "NodeName=node[001-002]", _BATCH],
        {"administrator": True},
    ),
    "own": (_OWN_CONF.read_text().splitlines(), {"slurm_conf": str(_OWN_CONF)}),
    "declared": (
        [
            "SelectTypeParameters=CR_CPU_Memory",
            "DefMemPerCPU=4000",
            "GresTypes=gpu",
            "Licenses=matlab:2",
            "AccountingStorageEnforce=associations,limits,qos",
            "AccountingStorageTRES=gres/gpu",
            "NodeName=node001 Features=fast Gres=gpu:2",
            "NodeName=node002 Gres=gpu:2",
            _BATCH,
            "PartitionName=short Nodes=node002 MaxTime=30 DefaultTime=10",
        ],
        {
            "memory": "128000MiB",
            "gpus": 2,
            "licenses": {"matlab": 2},
            "features": {"fast": "node001"},
            "partitions": {
                "batch": {},
                "short": {"nodes": "node002", "max_time": "30m", "default_time": "10m"},
            },
            "submit_limit": 8,
        },
    ),
}

_MASKS = (
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", "YYYY-MM-DDThh:mm:ss"),
    (r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4}", "DATE"),
    (r"\b1[78]\d{8}\b", "EPOCH"),
    (r"\bslurm-wlm\b", "slurm"),  # Debian's name for it
    (r"\b(localhost|login):\d+", "HOST:SID"),
    (r"\b00:00:\d\d\b", "00:00:ss"),
    (r"(?<![\d:])0:0\d(?![\d:])|(?<=  )0:\d\d(?= +\w)", "0:ss"),  # but not the exit code 0:15
)


@dataclass
class Line:
    text: str
    answer: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # those above it


@dataclass
class Case:
    path: Path
    lines: list[Line]

    @property
    def name(self) -> str:
        return self.path.stem

    @staticmethod
    def read(path: Path) -> "Case":
        lines: list[Line] = []
        remarks: list[str] = []
        for text in path.read_text().splitlines():
            if text.startswith("$ "):
                lines.append(Line(text[2:], [], remarks))
                remarks = []
            elif text.startswith("#"):
                remarks.append(text)
            else:
                lines[-1].answer.append(text)
        return Case(path, lines)

    def write(self, answers: list[list[str]]) -> None:
        rows = [
            row
            for line, answer in zip(self.lines, answers, strict=True)
            for row in (*line.remarks, f"$ {line.text}", *answer)
        ]
        self.path.write_text("\n".join(rows) + "\n")

    def header(self, key: str, default: str = "") -> str:
        start = f"# {key}: "
        return next(
            (text.removeprefix(start) for text in self.lines[0].remarks if text.startswith(start)), default
        )

    def script(self, cause: str, into: Path) -> str:
        """Bash that runs the lines, and leaves their answers in the folder `into`."""
        out, err = (shlex.quote(str(into / name)) for name in ("out", "err"))
        return "\n".join(
            [
                f"cause() {{ {cause}; }}",
                f"exec >>{out} 2>>{err} </dev/null",
                r'printf "%s\036" "$PWD"',
                *(
                    rf"eval {shlex.quote(line.text)}; printf '\037%s\036' $?; printf '\036' >&2"
                    for line in self.lines
                ),
                "scancel --me",
                "true",
            ]
        )


def answers(folder: Path) -> list[list[str]]:
    """What `Case.script` left there, line by line, with times and the working directory masked."""
    cwd, *outs = (folder / "out").read_text().split("\036")
    errs = (folder / "err").read_text().split("\036")
    found = []
    for out, err in zip(outs[:-1], errs, strict=False):
        text, _, code = out.rpartition("\037")
        rows = [f"> {row}" for row in text.splitlines()] + [f"! {row}" for row in err.splitlines()]
        found.append([_masked(row.replace(cwd, "/cwd")) for row in rows] + [f"? {code}"] * (code != "0"))
    return found


def _masked(text: str) -> str:
    for pattern, mask in _MASKS:
        text = re.sub(pattern, mask, text)
    return text


def cases(names: Sequence[str] = ()) -> list[Case]:
    """Those that have these names or paths; without any, all."""
    paths = [Path(name) if name.endswith(".txt") else CASES / f"{name}.txt" for name in names]
    return [Case.read(path) for path in paths or sorted(CASES.glob("*.txt"))]


def agree(real: list[str], other: list[str]) -> bool:
    """Lines of error output may come in any order, since several processes write them."""
    return sorted(real, key=_order) == sorted(other, key=_order)


def _order(row: str) -> str:
    return row if row.startswith("!") else row[0]


def report(case: Case, found: list[list[str]], known: Callable[[Line], object] = lambda _: None) -> None:
    """Prints how far these answers agree with the recorded ones, and each difference that is not `known`."""
    pairs = list(zip(case.lines, found, strict=False))
    lines = sum(agree(line.answer, answer) for line, answer in pairs)
    codes = sum(_exit_code(line.answer) == _exit_code(answer) for line, answer in pairs)
    print(f"{case.name}: of {len(case.lines)} lines, {lines} agree, and {codes} have the same exit code")
    for line, answer in pairs:
        if not agree(line.answer, answer) and not known(line):
            rows = list(difflib.unified_diff(line.answer, answer, lineterm="", n=0))
            print(f"$ {line.text}", *(row for row in rows[2:] if row[0] != "@"), sep="\n", flush=True)


def _exit_code(answer: list[str]) -> list[str]:
    return [row for row in answer if row.startswith("?")]
