"""Chains two jobs, and keeps its progress in a file. It survives every fault, or stops and says why.

test_planted.py plants one bug in it at a time.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

STATE = Path("state.json")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True)


def ask(*command):
    while (reply := slurm(*command)).returncode:
        time.sleep(30)
    return reply.stdout.strip()


def save(**news):
    state.update(news)
    draft = STATE.with_suffix(".new")
    draft.write_text(json.dumps(state))
    os.replace(draft, STATE)


def known(name):
    return ask("squeue", "-hn", name, "-o", "%i") or ask("sacct", "-nXP", "--name", name, "-o", "JobID")


def submit(name, after=None):
    line = f"echo {name} > {name}.tmp && mv {name}.tmp {name}.txt"
    while name not in state:
        earlier = after and ask("squeue", "-hn", after, "-o", "%i")  # Slurm forgets a job that has ended
        options = [f"--dependency=afterok:{earlier}", "--kill-on-invalid-dep=yes"] if earlier else []
        if job := known(name) or slurm("sbatch", "--parsable", "-J", name, *options, "--wrap", line).stdout:
            save(**{name: job.strip()})
        else:
            time.sleep(30)


def part(name):
    return Path(f"{name}.txt").read_text()


def deliver():
    Path("total.txt").write_text(part("first") + part("second"))


try:
    state = json.loads(STATE.read_text()) if STATE.exists() else {}
    submit("first")
    submit("second", after="first")
    while ask("squeue", "-h", "--me"):
        time.sleep(120)
    time.sleep(120)
    if "delivered" not in state:
        deliver()
        save(delivered=True)
except OSError as error:
    ask("scancel", "--me")
    sys.exit(f"stopped: {error}")
