"""Runs three jobs on Slurm, and survives every fault. test_planted.py plants one bug in it at a time."""

import subprocess
import sys
import time

from chaos import program

NAMES = ["a", "b", "c"]
ENDED_BADLY = {"FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True)


def ask(*command):
    while (reply := slurm(*command)).returncode:
        time.sleep(30)
    return reply.stdout.strip()


def submit(name):
    while (reply := slurm("sbatch", "--parsable", "--job-name", name, "--wrap", "work")).returncode:
        if accepted := ask("squeue", "-h", "--name", name, "-o", "%i"):
            return accepted
        time.sleep(30)
    return reply.stdout.strip()


def state(job):
    return ask("sacct", "-nXP", "-j", job, "-o", "State").partition(" ")[0]


program.owe(*NAMES)
jobs = {name: submit(name) for name in NAMES}
while jobs:
    time.sleep(60)
    for name, job in list(jobs.items()):
        now = state(job)
        if now == "COMPLETED":
            program.done(name)
            del jobs[name]
        elif now in ENDED_BADLY:
            jobs[name] = submit(name)
sys.exit(0)
