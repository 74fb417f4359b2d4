"""Outputs are compared by content, and what differs between any two runs is no evidence."""

import subprocess
import sys
import textwrap

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

pytestmark = needs_supervisor
FIRST_FAILS = {"f": fault("job", "fail", items=[0], into=60)}
OWES = {"outputs": ["out"]}


def retried(folder, job, system=OWES):
    """The job fails once, and then runs later, on another node and with another id. There $RETRY is 1."""
    (folder / "job.sh").write_text(f"#!/bin/bash\nsleep 100; mkdir -p out; cd out\n{job}\n")
    script = "sbatch --wait job.sh || { sleep 11h; RETRY=1 sbatch --wait -x node001,node002 job.sh; }"
    return run_workflow(folder, script, system=system, faults=FIRST_FAILS)[0]


PYTHON = f"{sys.executable} -IS -c"
WRITERS = {  # each takes the rows on standard input
    "gzip": "cat > rows; gzip rows",
    "with-checksum": "cat > rows; gzip rows; sha256sum rows.gz > sums",
    "bzip2": "bzip2 > rows.bz2",
    "tar": "cat > a; date > b; tar -cf rows.tar a b; rm a b",
    "nested": "mkdir d; cat > d/$SLURM_JOB_ID; gzip d/*; tar -czf rows.dat d; rm -r d",
    "zip": f"cat > a; {sys.executable} -IS -m zipfile -c rows.zip a; rm a",
    "sqlite": f"""{PYTHON} 'import sqlite3, sys, time
d = sqlite3.connect("db"); d.execute("create table t(a, b)")
d.executemany("insert into t values (?, ?)", [(row, time.ctime()) for row in sys.stdin]); d.commit()'""",
    "pickle": f"""{PYTHON} 'import pickle, sys, time
pickle.dump([time.strftime("%F %T"), sys.stdin.read()], open("p", "wb"))'""",
    "dates": "(date; date -R; date -Ins; date +'%D %r %A %s%N %Y'; date +'%d %B %Y'; cat) > rows",
    "header": '(echo "# $(hostname) $$ job$SLURM_JOB_ID $(mktemp -d) $(mktemp -u xXXXXXX)"; cat) > rows',
    "each-row": 'while read r; do echo "$SLURM_JOB_ID,$((1000 + r)),$(date +%T),2025-01-0$r"; done > rows',
    "json": 'echo "{\\"run\\": \\"$(< /proc/sys/kernel/random/uuid)\\", \\"n\\": [$(paste -sd,)]}" > r',
    "dated-folder": "d=$(date +%F_%H-%M-%S); mkdir $d; cat > $d/rows",
    "compact-date": "d=$(date +%d%b%Y_%Hh%M); mkdir $d; (echo $d/rows; cat) > $d/rows",
    "named-by-chance": "while read r; do echo $r > $(mktemp -p .); done",
    "named-by-host": "cat > $HOSTNAME.$$.txt",
    "a-file-a-day": "while read r; do echo $r >> $(date +%F).log; sleep 7h; done",
    "two-days-in-each-run": "while read r; do echo $r >> $(date +%F).log; sleep 9h; done",
    "shuffled": "(cat; seq 10 30) | shuf > rows",
    "shuffled-with-dates": '(cat; seq 10 30) | shuf | sed "s/^/$(date +%s) /" > rows',
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("rows", "verdict"),
    [("1 2 3", "pass"), ("1 3", "fail"), ("1 4 3", "fail")],
    ids=["same", "lost", "wrong"],
)
def test_only_a_real_difference_counts(tmp_path, writer, rows, verdict):
    run = retried(
        tmp_path, f'[ $RETRY ] && rows="{rows}"; printf "%s\\n" ${{rows:-1 2 3}} | {{ {WRITERS[writer]}\n}}'
    )
    assert run.verdict == verdict, (run.evidence, run.inconclusive)


SITE = """NodeName=cn-a-[01-03],gpu[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES"""


@pytest.mark.parametrize(
    ("site", "before", "after"),
    [
        (None, "-N2", "-N2 -x node001,node002"),
        (None, "-N3", "-N3 -x node002"),
        (None, "-n2", "-n2 -N2"),
        (SITE, "-N1", "-w gpu2"),
        (SITE, "-N2", "-w gpu[2-3]"),
        (SITE, "-N2", "-w cn-a-03,gpu1"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize(("rows", "verdict"), [(3, "pass"), (2, "fail")])
def test_a_list_of_nodes_is_no_evidence_whatever_their_names(tmp_path, site, before, after, rows, verdict):
    (tmp_path / "slurm.conf").write_text(site or "")
    (tmp_path / "job.sh").write_text(
        '#!/bin/bash\nmkdir -p out; echo "$1 rows on $SLURM_JOB_NODELIST, led by $HOSTNAME" > out/$HOSTNAME'
    )
    script = f"sbatch -W {before} job.sh 3 || sbatch -W {after} job.sh {rows}"
    system = OWES | ({"slurm_conf": str(tmp_path / "slurm.conf")} if site else {})
    run, _ = run_workflow(tmp_path, script, system=system, faults={"f": fault("job", "fail", items=[0])})
    assert run.verdict == verdict, (run.evidence, run.inconclusive)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("r_$(date +%F).txt", "r_2025-01-01.txt"),
        ("r_$(date +%y%m%d).txt", "r_2501*.txt"),
        ("r_$SLURM_JOB_ID.txt", "r_1001.txt"),
    ],
)
@pytest.mark.parametrize(("rows", "verdict"), [("3", "pass"), ("$((3 - SLURM_RESTART_COUNT))", "fail")])
def test_a_pattern_may_spell_out_a_date_or_a_job_id(tmp_path, name, pattern, rows, verdict):
    (tmp_path / "job.sh").write_text(f"#!/bin/bash\n(date; seq {rows}) > {name}")
    script = "sbatch -W job.sh; sbatch -W --wrap 'touch r_$SLURM_JOB_ID.txt'"
    faults = {"f": fault("job", "preempt", items=[0], attempts=[1])}
    run, _ = run_workflow(tmp_path, script, system={"outputs": [pattern]}, faults=faults)
    assert run.verdict == verdict, (run.evidence, run.inconclusive)


def test_a_doubt_about_dated_files_is_said_of_them_all(tmp_path):
    run = retried(tmp_path, "for r in 1 2 3; do echo $r > $(date +%F).log; sleep 7h; done")
    assert "01-01.log (with any files of like names) has a different number of lines" in run.inconclusive


@pytest.mark.parametrize("gap", ["nan", "-nan", "NaN", "inf", "NA", "None", ""])
def test_a_gap_among_random_results_is_evidence(tmp_path, gap):
    job = f'b=-0.$RANDOM; [ $RETRY ] && b={gap}; printf "a,0.$RANDOM,x\\nb,$b,x\\nc,nan,x\\n" > means'
    assert f"+ b,{gap},x" in retried(tmp_path, job).evidence["truthful"]


def test_a_gap_is_found_among_rows_that_several_jobs_add(tmp_path):
    (tmp_path / "job.sh").write_text(
        "#!/bin/bash\nmean=0.$RANDOM; [ $SLURM_RESTART_COUNT ] && mean=nan; echo $mean $1 >> out"
    )
    script = "for name in a b c; do sbatch -W job.sh $name & sleep 1; done; wait"
    faults = {"f": fault("job", "preempt", items=[1], attempts=[1])}
    assert "+ nan b" in run_workflow(tmp_path, script, system=OWES, faults=faults)[0].evidence["truthful"]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [("keys.reverse()", "inconclusive"), ("keys.pop()", "fail"), ("keys[0] = 77777777", "fail")],
)
def test_the_order_of_keys_is_no_evidence_in_json_too_large_to_parse(tmp_path, change, verdict):
    job = f"""{PYTHON} 'import json, os
keys = list(range(500))
if "RETRY" in os.environ: {change}
json.dump(dict.fromkeys(keys, "x" * 9000), open("big.json", "w"), indent=1)'"""
    assert retried(tmp_path, job).verdict == verdict


def test_the_evidence_is_the_first_real_difference(tmp_path):
    run = retried(
        tmp_path, "(date; seq 5 | sed ${RETRY:+s/3/x/}';' | sed \"s/$/ $SLURM_JOB_ID/\") | gzip > r.gz"
    )
    assert (
        "out/r.gz differs from the baseline's at line 4:\n  - 3 1001\n  + x 1002\n"
        in run.evidence["truthful"]
    )


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (
            "seq 999 | gzip > r.gz; [ ! $RETRY ] || truncate -s 99 r.gz",
            "as gzip",
        ),
        ("touch a ${RETRY:+b}", "out/b is not among the baseline's outputs"),
        ("touch a b; tar -cf t a ${RETRY:+b}; rm a b", "out/t/b is not in the baseline's"),
        ("seq 3 | sort ${RETRY:+-r} > rows", "only in the order of its lines"),
        ("seq 3 | sort ${RETRY:+-r} > $HOSTNAME", "only in the order of its lines"),
        ("echo node[$((1 + RETRY))-4] > graph", "+ node[2-4]"),
        ("echo $((2 + RETRY)) samples in 5 seconds > report", "+ 3 samples"),
        ("echo 2025-01-0$((1 + RETRY)) > last-day", "+ 2025-01-02"),
        ("echo $(date +%F) as of 2024-12-0$((1 + RETRY)) > prices", "as of 2024-12-02"),
        ("echo job $SLURM_JOB_ID counted $((1002 - RETRY)) > count", "+ job 1002 counted 1001"),
        ("printf 'ab\\0%s' ${RETRY:-0} > data", "from byte 3 on"),
    ],
)
def test_a_difference_is_named(tmp_path, job, words):
    assert words in retried(tmp_path, job).evidence["truthful"]


@pytest.mark.parametrize(
    "job",
    [
        "echo mean 0.$RANDOM$RANDOM > estimate",
        "seq $((RANDOM + 1)) > rows",
        "for r in $(seq 40); do ((RANDOM % 3 && r != RETRY)) && echo $RANDOM || echo nan; done > rows",
        "(date; seq 3) | md5sum > digest",
        "head -c 999 /dev/urandom > bytes; printf '\\0' >> bytes",
        'echo "took $((100 + RETRY)) seconds" > report',
    ],
)
def test_what_cannot_be_compared_is_inconclusive_until_accept_judges_it(tmp_path, job):
    run = retried(tmp_path, job)
    assert run.verdict == "inconclusive" and "system.accept" in run.inconclusive
    assert "truthful" in run.not_judged
    assert (
        retried(tmp_path, job, OWES | {"accept": 'test "$(ls out)" = "$(ls $BASELINE/out)"'}).verdict
        == "pass"
    )


@pytest.mark.parametrize(
    "add", ["echo $n >> rows", "echo $n | gzip >> rows", "(cat rows; echo $n) > new; mv new rows"]
)
def test_the_order_in_which_jobs_add_their_lines_is_no_evidence(tmp_path, add):
    script = f"""
        sbatch -W --array 1-3 --wrap 'n=$SLURM_ARRAY_TASK_ID; sleep 60$n; {add}'
        mkdir draft; cp rows draft; mv draft out
    """
    for effect, verdict in ((fault("job", "delay", by="1h"), "pass"), (fault("job", "fail"), "fail")):
        run, _ = run_workflow(tmp_path, script, system=OWES, faults={"f": effect | {"items": [0]}})
        assert run.verdict == verdict


ADDS_TO_JSON = f"""{PYTHON} 'import json, os, sys
v = json.load(open("out")) if os.path.exists("out") else %s
n = int(sys.argv[1]); %s; json.dump(v, open("out", "w"), indent=1)' $1"""
INSERTS = f"""{PYTHON} 'import sqlite3, sys
d = sqlite3.connect("out"); d.execute("create table if not exists t(id integer primary key, n)")
d.execute("insert into t(n) values (?)", sys.argv[1:]); d.commit()' %s"""


@pytest.mark.parametrize(
    ("job", "verdict"),
    [
        ("echo '>'gene$1 >> out; sleep 60; echo ACGT$1 >> out", "fail"),
        ("echo '>'gene$1 $(date) >> out; sleep 60; echo ACGT$1 >> out", "fail"),
        ("sleep 60; (echo '>'gene$1 $(date); echo ACGT$1) >> out", "pass"),
        ("echo begins $1 >> out; sleep 60; echo ends $1 >> out", "pass"),
        ("[ $1 = 1 ] && echo name,value >> out || echo a,$1 >> out", "inconclusive"),
        ("[ -e out ] || echo name,value > out; echo a,$1 >> out", "pass"),
        (ADDS_TO_JSON % ("{}", "v[str(n)] = n"), "pass"),
        (ADDS_TO_JSON % ("{}", "v[str(n)] = len(v)"), "fail"),
        (ADDS_TO_JSON % ("[]", "v.append(dict(n=n, square=n * n))"), "pass"),
        (INSERTS % "$1", "inconclusive"),
        (INSERTS % "$1$([ -e out ] && echo 0)", "fail"),
    ],
    ids=range(11),
)
def test_the_layout_of_a_file_decides_whether_order_counts(tmp_path, job, verdict):
    """The first job starts ten seconds after the second, and not ninety before."""
    (tmp_path / "job.sh").write_text(f"#!/bin/bash\n{job}\n")
    script = "sbatch -W job.sh 1 & sleep 90; sbatch -W job.sh 2; wait"
    late = {"f": fault("command.sbatch", "delay", by=100, nth=[1])}
    run, _ = run_workflow(tmp_path, script, system=OWES, faults=late)
    assert run.verdict == verdict, (run.evidence, run.inconclusive)


def test_a_missing_row_beside_a_random_result_is_evidence(tmp_path):
    assert retried(tmp_path, "(echo 0.$RANDOM; seq $((3 - RETRY))) > rows").violated == ["truthful"]


@pytest.mark.parametrize(("job", "runs"), [("seq 3 > rows; gzip rows", 2), ("date > rows", 3)])
def test_there_is_a_second_baseline_only_if_something_differs(tmp_path, monkeypatch, job, runs):
    from chaos._workflow import session

    started, start = [], session._Session.run
    monkeypatch.setattr(session._Session, "run", lambda self: started.append(self) or start(self))
    assert retried(tmp_path, job).verdict == "pass" and len(started) == runs


@pytest.mark.parametrize("instead", ["true", "touch out", ": >> out", "mv out old; mv old out"])
def test_an_output_from_before_the_run_is_not_made(tmp_path, instead):
    (tmp_path / "out").write_text("42\n")
    script = f"sbatch --wait --wrap 'echo 42 > out' || {{ {instead}; }}"
    run, _ = run_workflow(tmp_path, script, system=OWES, faults={"f": fault("job", "fail")})
    assert "the one there is from before the run" in run.evidence["nothing-lost"]


@pytest.mark.parametrize(("harm", "verdict"), [(":", "pass"), ("rm old", "fail"), ("echo > old", "fail")])
def test_an_old_file_among_the_outputs_must_stay_as_it_is(tmp_path, harm, verdict):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("42\n")
    assert retried(tmp_path, f"echo 1 > new; [ ! $RETRY ] || {harm}").verdict == verdict


def test_an_output_may_be_a_link_to_an_input(tmp_path):
    (tmp_path / "input").write_text("42\n")
    assert retried(tmp_path, "ln -s ../input link").verdict == "pass"


@pytest.mark.parametrize(
    ("job", "system", "words"),
    [
        ("false", OWES, "in it the command exited with 1"),
        ("true", {"outputs": ["result"]}, "result is not written even without faults"),
        ("touch a", {"outputs": ["out/a", "out/b"]}, "out/b is not written even without faults"),
        ("true", {"outputs": ["job.sh"]}, "job.sh is from before the run"),
        ("touch a", {"accept": "false"}, "rejects the outputs"),
        ("true", {"once": ["ledger"]}, "correct system.once"),
    ],
)
def test_a_baseline_that_is_no_measure_gives_no_verdict(tmp_path, job, system, words):
    run = retried(tmp_path, job, system)
    assert run.verdict == "inconclusive" and words in run.inconclusive


@pytest.mark.parametrize(
    ("rows", "violated"), [("c b a", []), ("a b", ["nothing-lost"]), ("a b c b", ["no-duplicates"])]
)
def test_each_line_of_a_once_file_comes_as_often_as_in_the_baseline(tmp_path, rows, violated):
    job = f'[ $RETRY ] && rows="{rows}"\n'
    job += "for r in ${rows:-a b c}; do echo $(date) $$ paid $r >> on.$HOSTNAME; done"
    assert retried(tmp_path, job, {"once": ["out/on.*"]}).violated == violated


def test_large_outputs_are_compared_in_bounded_memory():
    """64 MB in a million lines, with a date at the top and one row lost near the end."""
    program = """
        import resource
        from chaos._workflow.judging import blobs, lines, noise
        def blob(date, lost):
            rows = lambda start: b"".join(b"%063d\\n" % n for n in range(start, start + 1000) if n != lost)
            return blobs.Store().add(rows(start) if start else date for start in range(0, 10**6, 1000))
        run, first, second = blob(b"09:30\\n", 999_000), blob(b"09:10\\n", 0), blob(b"17:45\\n", 0)
        before = resource.getrusage(0).ru_maxrss
        print(lines.difference(run, first, second, noise.Noise(), False).words)
        print(resource.getrusage(0).ru_maxrss - before)
    """
    said = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True).split()
    assert said[:3] == ["at", "line", "998,002:"] and int(said[-2]) == 999_000 and int(said[-1]) < 8_000
