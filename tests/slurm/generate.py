"""Writes the cases `generated-N`: seeded sequences of what users do to jobs, with queries between."""

import random

from slurm import suite

_COUNT, _STEPS = 8, 16
_LOOK = "sleep 4; squeue -hr -t all -o '%i %T' | sort; sacct -nPXD -o jobid,state,exitcode | sort"


def _submission(chance: random.Random, earlier: list[str], crashes: bool) -> str:
    # Which of two free nodes a job gets is not compared, so where a node is to fail each job names its own.
    options = [f"-w node00{chance.choice('112')}" if crashes else "-n 16", "-t 60"]
    options += [option for option in ("-H", "--no-requeue") if chance.random() < 0.2]
    if chance.random() < 0.25:
        options.append(chance.choice(["-a 0-2", "-a 1-4%2"]))
    if earlier and chance.random() < 0.35:
        options.append(f"-d {chance.choice(['afterok', 'afterany', 'afternotok'])}:{chance.choice(earlier)}")
    script = chance.choice(["sleep 900", "sleep 900", "sleep 900", "true", "exit 2"])
    return f"j{len(earlier)}=$(sbatch --parsable {' '.join(options)} --wrap '{script}')"


def sequence(seed: int) -> suite.Case:
    chance, crashes = random.Random(seed), seed % 2 == 0
    jobs: list[str] = []
    lines = []
    for step in range(_STEPS):
        if crashes and step == _STEPS // 2:
            text = f"cause; sleep {suite.REPAIR_S + 4}"
        elif len(jobs) < 3 or chance.random() < 0.3:
            text = _submission(chance, jobs, crashes)
            jobs.append(f"$j{len(jobs)}")
        else:
            verb = chance.choice(["scancel", "scontrol hold", "scontrol release", "scontrol requeue"])
            text = f"{verb} {chance.choice(jobs)}"
        lines.append(suite.Line(f"{text}; echo $?; {_LOOK}"))
    lines[0].remarks = [f"# Written by generate.py, with the seed {seed}.", *["# event: crash"] * crashes]
    return suite.Case(suite.CASES / f"generated-{seed}.txt", lines)


if __name__ == "__main__":
    for number in range(1, _COUNT + 1):
        case = sequence(number)
        case.write([[] for _ in case.lines])
