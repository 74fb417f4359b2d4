"""Runs cases on a real Slurm and rewrites their answers: `make record-slurm ARGS=NAME`.

It prints the answers that have changed. Those of another release than the recorded one are only printed.
"""

import select
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from slurm import suite
from slurm.real_slurm import RECORDED_RELEASE, RELEASE, RealSlurm, isolate, wait_for

_PATIENCE_S = 180


def _bring_about(event: str, slurm: RealSlurm) -> threading.Timer:
    """Returns the timer that puts things right again."""
    if node := suite.CRASHES.get(event):
        slurm.stop(node)  # and the controller is told at once what it would find after SlurmdTimeout
        slurm.admin(f"scontrol update NodeName={node} State=DOWN Reason='Not responding'")
        return threading.Timer(suite.REPAIR_S, slurm.start, ["slurmd", "-D", "-N", node])
    if event == "preempt":
        slurm.admin("srun --partition=urgent --nodes=2 --exclusive true")
        return threading.Timer(0, wait_for, ["true"])
    daemon = {"controller": "slurmctld", "accounting": "slurmdbd"}[event]
    slurm.stop(daemon)
    return threading.Timer(suite.OUTAGE_S[event], slurm.start, [daemon, "-D"])


def _next_request(shell: subprocess.Popen, output: Path, slurm: RealSlurm) -> bytes:
    """Waits for it. A line that waits for ever for its job is let go, by cancelling all that are pending."""
    while not select.select([shell.stdout], [], [], 5)[0]:
        if time.time() - output.stat().st_mtime > _PATIENCE_S:
            slurm.admin("scancel --state=PENDING")
    return shell.stdout.readline()


def ask(case: suite.Case, slurm: RealSlurm) -> list[list[str]]:
    lines, settings = suite.SITES[case.header("site", "plain")]
    slurm.reset(lines, settings.get("submit_limit", -1), settings.get("administrator", False))
    work, into = Path(tempfile.mkdtemp(dir="/mnt")), Path(tempfile.mkdtemp(dir="/mnt"))
    into.chmod(0o777)
    # The shell asks for an event on descriptor 7, and waits on 8 until it has come about.
    (into / "case.sh").write_text("exec 7>&1 8<&0\n" + case.script("echo >&7; read -r <&8", into))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    timers = []
    with slurm.as_user(["bash", "-c", f". {into}/case.sh; echo end >&7"], work, **pipes) as shell:
        while _next_request(shell, into / "out", slurm) == b"\n":
            timers.append(_bring_about(case.header("event"), slurm))
            timers[-1].start()
            shell.stdin.write(b"\n")
    for timer in timers:
        timer.join()
    return suite.answers(into)


if __name__ == "__main__":
    isolate()
    real = RealSlurm()
    for one in suite.cases(sys.argv[1:]):
        found = ask(one, real)
        suite.report(one, found)
        if RELEASE == RECORDED_RELEASE:
            one.write(found)
