"""Runs workflows on a real Slurm and on ours: `compare_workflows.py CLIENTS FOLDER...`.

CLIENTS is a virtual environment with the tools that they need. Each folder has a scenario.toml. The two sides
agree if they submit the same jobs with the same dependencies, and leave the same outputs.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from slurm import suite
from slurm.real_slurm import RealSlurm, isolate

# Follows a workflow's command. For each job it prints a heading, and then the script.
_LIST_JOBS = """
while [ -n "$(squeue -h)" ]; do sleep 2; done
for job in $(sacct -XnP -S 2020-01-01 -o jobidraw); do
    SLURM_TIME_FORMAT=%s sacct -XnP -j $job -o jobidraw,jobid,start,end,jobname,submitline |
        sed -n "s/^$job|/@@&/p"
    scontrol write batch_script $job - | grep '^#SBATCH'
done > jobs.list
"""
# A real run cannot wait for hours, so there a minute's work takes a second, and the limits shrink to match.
_SHORTER_CLOCK = {"sleep 60": "sleep 1", "--time=60\n": "--time=2\n", "USR1@120": "USR1@45"}
_OF_ONE_RUN = r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9]{9,}(\.[0-9]+)?"


def summary(folder: Path, outputs: list[str]) -> dict[str, object]:
    """Jobs are numbered as submitted. An array counts once, with each of its tasks."""
    jobs = [text.split("|", 5) for text in (folder / "jobs.list").read_text().split("@@")[1:]]
    groups = sorted({int(shown.partition("_")[0]) for _, shown, *_ in jobs})
    described = []
    for _, shown, _, _, name, rest in jobs:
        number, _, task = shown.partition("_")
        terms = re.findall(r"(?:--dependency|-d)[= ]([a-z]+)([0-9:]+)", rest)
        after = [
            (kind, sorted(groups.index(int(one)) for one in ids.split(":") if one)) for kind, ids in terms
        ]
        described.append((groups.index(int(number)), task, re.sub(_OF_ONE_RUN, "?", name), after))
    return {
        "jobs": sorted(one[1:] for one in described),
        "last": max(described)[2:],
        "outputs": [(folder / name).read_text() for name in outputs],
    }


def _copy(source: Path, line: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir="/mnt"))
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / "all.sh").write_text(f"{line} >run.log 2>&1\n{_LIST_JOBS}")
    return folder


def compare(source: Path, path: str, slurm: RealSlurm) -> bool:
    system = tomllib.loads((source / "scenario.toml").read_text())["system"]
    real, ours = _copy(source, system["run"]), _copy(source, system["run"])
    if any("USR1@120" in script.read_text() for script in real.glob("*.sh")):
        for script in real.glob("*.sh"):
            script.write_text(
                re.sub("|".join(_SHORTER_CLOCK), lambda old: _SHORTER_CLOCK[old[0]], script.read_text())
            )
    slurm.reset(["MinJobAge=3600", *suite.SITES["plain"][0]])
    env = {"PATH": path, "HOME": str(real), "USER": "root", "TZ": "UTC"}
    subprocess.run(["bash", "all.sh"], cwd=real, env=env, timeout=400, check=False)
    settings = ["system.nodes=2", 'system.min_job_age="1d"', 'system.accounts=["proj"]']
    subprocess.run(
        [
            sys.executable,
            "-m",
            "chaos",
            "exec",
            *(f"--set={one}" for one in settings),
            "--",
            "bash",
            "all.sh",
        ],
        cwd=ours,
        env=env | {"HOME": str(ours)},
        check=False,
    )
    for folder in (real, ours):
        if not all((folder / name).exists() for name in system["outputs"]):
            print(f"{source.name}: an output is missing", (folder / "run.log").read_text()[-2000:], sep="\n")
            return False
    sides = [summary(folder, system["outputs"]) for folder in (real, ours)]
    print(
        f"{source.name}: {'agrees' if sides[0] == sides[1] else 'DIFFERS'}, with {len(sides[0]['jobs'])} jobs"
    )
    if sides[0] != sides[1]:
        print(f"  real: {sides[0]}\n  ours: {sides[1]}")
    return sides[0] == sides[1]


if __name__ == "__main__":
    clients, *folders = (Path(name).absolute() for name in sys.argv[1:])
    if not folders:
        sys.exit("no workflow is named; set WORKFLOWS to their folders")
    isolate()
    real_slurm = RealSlurm()
    real_slurm.admin(
        "sacctmgr -i add user root account=proj"
    )  # who can read the clients' Python, wherever it is
    agreements = [compare(one, f"{clients / 'bin'}:/usr/bin:/bin", real_slurm) for one in folders]
    sys.exit(not all(agreements))
