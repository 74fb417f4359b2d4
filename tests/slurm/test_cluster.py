"""The user's own cluster, and one that nobody has described. cases/own-site.txt compares the rest."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from programs import fault
from support import cli
from workflows import needs_supervisor, run_workflow

from chaos._errors import HarnessError, InputError
from chaos._schedulers import slurm_conf
from chaos._schedulers.hardware import Memory, Node
from chaos._schedulers.options import HelpRequested
from chaos._schedulers.slurm import submission

OWN = (Path(__file__).parent / "slurm.conf").read_text()
_PARTITION = "\nPartitionName=p Nodes=ALL"


def read(folder, text):
    (folder / "slurm.conf").write_bytes(text if isinstance(text, bytes) else text.encode(errors="replace"))
    return slurm_conf.read(folder / "slurm.conf")


def test_defaults_sets_includes_and_continued_lines_are_read(tmp_path):
    (tmp_path / "nodes.conf").write_text(
        "nodename=big Sockets=2 CoresPerSocket=4 \\\n ThreadsPerCore=2 Feature=fat"
    )
    site = read(
        tmp_path,
        """NodeName=DEFAULT RealMemory=9000 MemSpecLimit=1000  # for all
        NodeName=g[1-2] CPUs=4 Gres="gpu:t4:1,tmp:2K" Weight=9
        Include /etc/slurm/nodes.conf
        NodeName=later State=FUTURE
        NodeSet=fat Feature=fat
        PartitionName=DEFAULT MaxTime=2-00
        PartitionName=a Nodes=g2,later
        PartitionName=b Nodes=fat Default=yes DefMemPerCPU=500
        JobSubmitPlugins=lua""",
    )
    assert site.nodes[:2] == (
        Node("big", 16, 8000, (), ("fat",), 2, 2, 0),
        Node("g1", 4, 8000, ("t4",), (), 4, 1, 0, 9, (("tmp", 2048),)),
    )
    assert [(one.name, one.nodes, one.max_time_ns, one.default_memory) for one in site.partitions] == [
        ("b", {0}, 172_800 * 10**9, Memory(500)),
        ("a", {2}, 172_800 * 10**9, Memory()),
    ]
    assert site.passed_over == ("JobSubmitPlugins",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path, encoding):
    assert read(tmp_path, OWN.replace("\n", " \r\n").encode(encoding)) == read(tmp_path, OWN)


@needs_supervisor
@pytest.mark.parametrize("flag", ["", "-o"])
def test_what_scontrol_shows_describes_the_same_cluster(tmp_path, flag):
    own = read(tmp_path, OWN)
    script = f"scontrol {flag} show nodes; scontrol {flag} show partitions; scontrol show config"
    shown = read(
        tmp_path, run_workflow(tmp_path, script, system={"slurm_conf": str(tmp_path / "slurm.conf")})[1]
    )
    assert shown.nodes == own.nodes
    assert [one._replace(requeues_preempted=None) for one in shown.partitions] == list(own.partitions)
    assert shown.settings["default_memory"] == Memory(1000)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nNodeName=a CPUs=many", "line 2: cannot read CPUs=many: expected a whole number"),
        ("NodeName=a[1-", "line 1: cannot read NodeName=a[1-"),
        ("NodeName=a Cores=4", "line 1: unknown key Cores"),
        ("NodeName=a\nNodeName=a", "line 2: a is described twice"),
        ("NodeNmae=a CPUs=4", "line 1: unknown key NodeNmae; did you mean NodeName?"),
        ("# note\nNodeName=a CPUs 4", "line 2: expected Key=Value, not 'CPUs 4'"),
        ("NodeName=a\nPartitionName=q Nodes=b", "line 2: cannot read Nodes=b: there is no node b"),
        ("PartitionName=DEFAULT MaxTime=soon", "line 1: cannot read MaxTime=soon"),
        ("Include slurm.conf", "line 1: 'slurm.conf' includes itself"),
        ("Include gone.conf", "line 1: there is no file 'gone.conf'"),
        ("", "no line has NodeName"),
    ],
)
def test_a_line_that_cannot_be_read_is_an_error_with_its_number(tmp_path, text, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        read(tmp_path, text + _PARTITION)


_WORDS = st.sampled_from(
    [*re.split(r"\b", OWN), "DEFAULT", "Include ", "\\\n", '"', "0", "9" * 30, " CPUTot=", "\n"]
)


@given(
    st.lists(
        st.tuples(st.integers(0, len(OWN)), st.integers(0, 12), _WORDS | st.text(max_size=4)), max_size=4
    )
)
def test_a_damaged_file_gives_a_sound_cluster_or_names_its_line(tmp_path_factory, edits):
    text = OWN
    for start, length, word in edits:
        text = text[:start] + word + text[start + length :]
    try:
        site = read(tmp_path_factory.getbasetemp(), text)
    except InputError as error:
        assert re.search(r"line \d+|no line has", str(error))
        return
    assert all(node.cores > 0 and node.memory_mb > 0 and node.name for node in site.nodes)
    assert all(one.nodes <= set(range(len(site.nodes))) for one in site.partitions)


@needs_supervisor
@pytest.mark.parametrize(
    ("asked", "key"),
    [
        ("--gres=gpu:1", "system.gpus"),
        ("--ntasks-per-node=128", "system.cores"),
        ("-N9", "system.nodes"),
        ("--mem=1T", "system.memory"),
        ("-L scratch", "system.licenses"),
        ("--reservation=r", "system.strict"),
        ("--exclude=node030", "system.nodes"),
        ("--array=5000", "system.max_array_size"),
    ],
)
def test_a_job_is_granted_until_hardware_is_described_and_then_a_note_names_the_setting(tmp_path, asked, key):
    script = f"sbatch -QW {asked} --wrap true"
    assert run_workflow(tmp_path, script)[0].violated == []
    assert re.search(
        rf"note: sbatch refused .*{key}",
        run_workflow(tmp_path, script, system={"nodes": 4})[0].evidence["completes"],
    )


@needs_supervisor
def test_a_scenario_s_own_key_goes_before_its_slurm_conf_but_for_hardware(tmp_path):
    read(tmp_path, OWN)
    system = {"slurm_conf": str(tmp_path / "slurm.conf"), "kill_wait": "30s"}
    assert "= 30 sec" in run_workflow(tmp_path, "scontrol show config | grep KillWait", system=system)[1]
    with pytest.raises(InputError, match=r"system.cores: cannot go with slurm_conf"):
        run_workflow(tmp_path, "true", system=system | {"cores": 4})


@needs_supervisor
def test_a_fault_names_the_user_s_own_nodes_and_takes_all_components_with_it(tmp_path):
    read(tmp_path, OWN)
    script = "sbatch -QW -n1 : -w cn02 --wrap 'sleep 600'; sacct -nPXD -o jobid,state,failednode"
    faults = {"f": fault("node", "crash", resources=["cn02"], during=["1m", "2m"], repair="5m")}
    _, printed = run_workflow(
        tmp_path, script, system={"slurm_conf": str(tmp_path / "slurm.conf")}, faults=faults
    )
    assert printed.split() == [
        "1001+0|NODE_FAIL|",
        "1001+1|NODE_FAIL|cn02",
        "1001+0|COMPLETED|",
        "1001+1|COMPLETED|",
    ]


@needs_supervisor
def test_a_job_that_a_fault_pre_empts_gets_its_signal_and_its_time_of_grace(tmp_path):
    script = """sbatch -QW -t 60 -o out --signal=B:USR2@90 --wrap 'exec bash job.sh'; grep -v CANCELLED out"""
    (tmp_path / "job.sh").write_text(
        "trap 'echo USR2 $SECONDS' USR2; trap 'echo TERM $SECONDS; exit' TERM\n"
        "while :; do sleep 900 & wait; done"
    )
    system = {"preempt": "cancel", "grace": "2m", "send_user_signal": True}
    _, printed = run_workflow(
        tmp_path, script, system=system, faults={"p": fault("job", "preempt", into="100s")}
    )
    assert printed.split() == ["USR2", "100", "TERM", "220"]


@needs_supervisor
def test_each_job_has_an_empty_local_folder_on_each_node_under_one_path(tmp_path):
    (tmp_path / "job.sh").write_text(
        """#!/bin/bash
        ls $SLURM_TMPDIR; cp /bin/ls $SLURM_TMPDIR/tool; sbcast $SLURM_TMPDIR/tool $SLURM_TMPDIR/copy
        cd $SLURM_TMPDIR; srun -l ./copy -m | sort"""
    )
    script = "for i in 1 2; do sbatch -QW -N2 -o out job.sh; cat out; done"
    assert run_workflow(tmp_path, script)[1].splitlines() == ["0: copy, tool", "1: copy"] * 2


_FILLS_LOCAL_FOLDERS = """#!/bin/bash
[ $SLURM_RESTART_COUNT ] && exit
srun bash -c 'cd $SLURM_TMPDIR; /bin/pwd -P >> $SLURM_SUBMIT_DIR/places; mkdir -p a/b; echo kept > a/b/result
              ln -s $SLURM_SUBMIT_DIR link; chmod 0 a/b'
sleep 5m; exit $1"""
_LIST_LOCAL_FOLDERS = "for place in $(cat places); do [ -e $place ] && echo there || echo gone; done"


@needs_supervisor
@pytest.mark.parametrize(
    ("state", "words", "action", "faults"),
    [
        ("COMPLETED", "-N2 job.sh 0", "", {}),
        ("COMPLETED", "-N1 : -N1 both.sh 0", "", {}),
        ("FAILED", "-N2 job.sh 1", "", {}),
        ("TIMEOUT", "-N2 -t2 job.sh", "", {}),
        ("CANCELLED", "-N2 job.sh", "scancel 1001", {}),
        ("REQUEUED", "-N2 job.sh", "scontrol requeue 1001", {}),
        ("PREEMPTED", "-N2 job.sh", "", fault("job", "preempt", into="2m", attempts=[1])),
        ("OUT_OF_MEMORY", "-N2 job.sh", "", fault("job", "out-of-memory", into="2m")),
        ("NODE_FAIL", "-N2 job.sh", "", fault("node", "crash", resources=["node001"], during=["2m", "3m"])),
        ("NODE_FAIL", "-N2 job.sh", "", fault("node", "crash", resources=["node002"], during=["2m", "3m"])),
    ],
)
def test_local_folders_are_wiped_however_a_job_ends(tmp_path, state, words, action, faults):
    (tmp_path / "job.sh").write_text(_FILLS_LOCAL_FOLDERS)
    (tmp_path / "both.sh").write_text(_FILLS_LOCAL_FOLDERS.replace("srun", "srun --het-group=0,1"))
    script = f"""
        sbatch -Q {words}; sleep 1m; {_LIST_LOCAL_FOLDERS}; {action}
        sleep 10m; {_LIST_LOCAL_FOLDERS}; sacct -nDX -o state%20 | head -1
    """
    printed = run_workflow(tmp_path, script, faults=faults and {"f": faults})[1]
    assert printed.split()[:5] == ["there", "there", "gone", "gone", state]


@needs_supervisor
@pytest.mark.parametrize("start", ["sbatch -QW -N2 job.sh 0", "salloc -Q -N2 bash job.sh 0"])
def test_under_exec_local_folders_are_wiped_and_no_real_file_with_them(tmp_path, start):
    (tmp_path / "job.sh").write_text(_FILLS_LOCAL_FOLDERS)
    done = cli("exec", "--", "bash", "-c", f"{start}; sleep 1; {_LIST_LOCAL_FOLDERS}", cwd=tmp_path)
    assert done.stdout.split() == ["gone", "gone"]
    assert (tmp_path / "job.sh").read_text() == _FILLS_LOCAL_FOLDERS


@needs_supervisor
def test_what_a_job_moves_or_links_out_of_its_local_folder_stays(tmp_path):
    job = "cd $SLURM_TMPDIR; echo 1 > a; echo 2 > b; mv a $TMPDIR; ln b $TMPDIR; echo 3 > c"
    script = f"""
        sbatch -QW --wrap '{job}; echo $SLURM_TMPDIR > $TMPDIR/place'
        cat $TMPDIR/[ab]; srun -Q -w node001 cat $(cat $TMPDIR/place)/c 2>/dev/null || echo lost
    """
    assert run_workflow(tmp_path, script)[1].split() == ["1", "2", "lost"]


@needs_supervisor
def test_draining_is_granted_until_hardware_is_described(tmp_path):
    script = "scontrol update nodename=node001 state=drain reason=test && srun -Q printenv SLURMD_NODENAME"
    assert run_workflow(tmp_path, script)[1] == "node002\n"
    assert (
        "system.administrator" in run_workflow(tmp_path, script, system={"nodes": 2})[0].evidence["completes"]
    )


@needs_supervisor
def test_going_on_without_a_node_is_an_error_once_it_matters(tmp_path):
    faults = {"f": fault("node", "crash", resources=["node002"], during=["1m", "2m"])}
    with pytest.raises(HarnessError, match="--no-kill"):
        run_workflow(tmp_path, "sbatch -W -N2 --no-kill --wrap 'sleep 600'", faults=faults)


def test_every_option_that_starts_work_is_read_or_is_listed_as_changing_nothing():
    root = Path(__file__).parents[2]
    listed = (
        (root / "docs/schedulers.md")
        .read_text()
        .partition("## Options that change nothing")[2]
        .partition("\n#")[0]
    )
    names = (
        "sbatch",
        "srun",
        "submission",
        "allocations",
        "shapes",
        "resources",
        "layout",
        "launching",
        "gpus",
    )
    names += ("surroundings", "daemons", "../needs")
    code = "".join((root / f"chaos/_schedulers/slurm/{name}.py").read_text() for name in names)
    for command, options in submission.OPTIONS.items():
        for flag in (flag for flag in options.simulated() if flag.startswith("--")):
            with suppress(HelpRequested):
                (name,) = options.parse(command, [flag.replace("[=]", "").replace("=", "=1")])[0]
                assert f'"{name}"' in code or f"`--{name}`" in listed, name
