"""Whatever a program passes to a simulated command, it gets a reply or a clear refusal."""

import contextlib
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from toy_cluster import COMMANDS, LoginNode

from chaos._errors import HarnessError
from chaos._schedulers.condor import classad

OPTIONS = {
    "sbatch": "-a -b -c -d -D -e -H -J -N -n -o -t -W --wrap -w -x -C --mem --gres -L --signal --deadline "
    "--tres-per-task --test-only --exclusive --parsable --ntasks-per-node",
    "squeue": "-j -o -O -t -S -u -h -r -l -n -M -s -w --json --jobs",
    "sacct": "-j -o -S -E -s -X -P -p -n -D -T -i --units --json --delimiter --array",
    "scancel": "-s -t -u -v -n --me",
    "scontrol": "show job node hostnames hostlist step partition res config hold release -o --json requeue "
    "jobid=1001 timelimit= numnodes= numcpus= dependency= starttime= endtime= update",
    "sacctmgr": "show user assoc qos format= where user= -n -P -s",
    "sstat": "-j -o -a -P",
    "sinfo": "-o -O -N -n -t -s -p -S -R --json",
    "condor_submit": "-verbose -terse -maxjobs -append -queue -batch-name",
    "condor_q": "-af -af:hjl -af:,ngV -format -constraint -json -long -attributes -limit -nobatch -run",
    "condor_status": "-af -af:h -format -constraint -master -collector -avail -total -json",
    "condor_drain": "-graceful -fast -cancel node001",
}
FRAGMENTS = """1001 1002 1004 1001_1 1004.0 0 1 2 99999999999999999999 1e999 - -1 _ [ ] [1-3] % %i %.9T %d %s
    %c : , ? = . all R PD now + 12:00 2025-01-01 9999-12-31 1-2:3 afterok: singleton state jobid node[1-2]
    JobStatus ( ) " ' && == real( int( ! $( $(a) ada"""
LINES = """#!/bin/sh|#SBATCH |executable = x|queue|queue 2|queue a,b from (|queue in |)|request_cpus = |\
+A = |a = |hold = true|environment = |arguments = |initialdir = |output = |+RequestCpus = |\\"""

value = st.lists(st.sampled_from(FRAGMENTS.split()) | st.text(max_size=2), max_size=4).map("".join)
stdin = st.lists(st.tuples(st.sampled_from(LINES.split("|")), st.just("") | value).map("".join), max_size=5)


def command_line(name):
    option = st.sampled_from(OPTIONS.get(name, "-all -constraint").split())
    words = st.lists(st.tuples(option, value) | st.tuples(option) | st.tuples(value), max_size=3)
    base = st.sampled_from([[name], [name, "--wrap=x"]]) if name == "sbatch" else st.just([name])
    return st.tuples(base, words).map(lambda drawn: drawn[0] + [word for group in drawn[1] for word in group])


call = st.tuples(st.one_of(*map(command_line, sorted(COMMANDS))), stdin, st.sampled_from([0, 3600]))


@given(st.lists(call, min_size=1, max_size=4), value, st.none() | value)
def test_any_arguments(calls, time_format, field):
    with tempfile.TemporaryDirectory() as folder:
        sh = LoginNode(Path(folder))
        Path(folder, "x").touch()
        sh("sbatch -a 0-2 -n3 --wrap x")
        sh("condor_submit", stdin="executable = x\nqueue 2")
        for argv, lines, pause_s in calls:
            with contextlib.suppress(HarnessError):
                reply = sh.reply(argv, "\n".join(lines), {"SLURM_TIME_FORMAT": time_format})
                assert reply.code in (0, 1, 2, 225, 255)
                assert reply.text.startswith(reply.truncated(0.5).text)
                assert reply.corrupted(field, "?").code == reply.code
            sh.wait(pause_s)
            running = [job for job in sh.queue.active.values() if job.start_ns is not None]
            assert sum(job.request.cpus for job in running) + sum(sh.queue.occupancy.free) == 8


TOKENS = '1 0 2.5 1e308 922337203685477580 x "s" undefined error + - * / % ( ) , ? : ! && || == =?= < int('


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=9).map(" ".join))
def test_any_expression(text):
    try:
        expression = classad.parse(text)
    except (ValueError, HarnessError):
        return
    assert classad.show(expression({"x": 3}), quoted=True)
