"""MPI: what srun serves to its tasks, and real ranks. Those need `make test-mpi`, which sets MPI_HOMES."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

from chaos._errors import HarnessError

pytestmark = needs_supervisor
_HOMES = [Path(name).absolute() for name in os.environ.get("MPI_HOMES", "").split()]
_JOB = "sbatch -QW -o out -N2 --ntasks-per-node=2 --no-requeue --wrap '{}'; cat out"
_SUMS = [f"rank {rank} of 4: {sum(4 * turn + 6 for turn in range(1000))}" for rank in range(4)]

_FIRST_VERSION = """
ask("cmd=init pmi_version=1 pmi_subversion=1\\n")
ask(f"cmd=put kvsname=x key=k{rank} value=v{rank}\\n")
ask("cmd=barrier_in\\n")
for key in (f"k{(rank + 1) % 3}", "PMI_process_mapping"):
    found.append(ask(f"cmd=get kvsname=x key={key}\\n").split("value=")[1].strip())
"""
_SECOND_VERSION = """
ask("cmd=init pmi_version=2 pmi_subversion=0\\n")
ask2 = lambda text: ask(f"{len(text):<6}{text}")
assert f"rank={rank};size=3;" in ask2("cmd=fullinit;")
ask2(f"cmd=kvs-put;key=k{rank};value=v{rank};")
ask2("cmd=kvs-fence;")
for text in (f"cmd=kvs-get;key=k{(rank + 1) % 3};", "cmd=info-getjobattr;key=PMI_process_mapping;"):
    found.append(ask2(text).split("value=")[1].split(";")[0])
"""
_CLIENT = """import os, time
fd, rank, found = int(os.environ["PMI_FD"]), int(os.environ["PMI_RANK"]), []
time.sleep(rank)
ask = lambda text: os.write(fd, text.encode()) and os.read(fd, 999).decode()
{}
print(rank, *found)
"""


@pytest.mark.parametrize("talk", [_FIRST_VERSION, _SECOND_VERSION], ids=["PMI-1", "PMI-2"])
def test_tasks_exchange_values_across_a_barrier_and_learn_their_nodes(tmp_path, talk):
    (tmp_path / "client.py").write_text(_CLIENT.format(talk))
    _, printed = run_workflow(
        tmp_path, f"srun -Q -N2 -n3 --ntasks-per-node=2 {sys.executable} -S client.py | sort"
    )
    assert printed.splitlines() == [f"{rank} v{(rank + 1) % 3} (vector,(0,1,2),(1,1,1))" for rank in range(3)]


def test_no_plug_in_is_offered_that_is_not_served(tmp_path):
    assert run_workflow(tmp_path, "srun --mpi=list")[1].split()[4:] == ["none", "pmi2"]
    with pytest.raises(HarnessError, match="plug-in 'pmix' is not simulated"):
        run_workflow(tmp_path, "srun --mpi=pmix true")


@pytest.fixture(scope="module", params=_HOMES, ids=lambda home: home.name)
def mpi(request, tmp_path_factory):
    """The settings under which `$REDUCE` and `mpirun` are those of one MPI."""
    home, program = request.param, tmp_path_factory.mktemp("mpi") / "reduce"
    library = min((home / "lib").glob("libmpi.so*"))
    source = Path(__file__).parent / "programs" / "reduce.c"
    links = [library, f"-Wl,-rpath,{library.parent},--allow-shlib-undefined"]
    subprocess.run(["cc", source, f"-I{home / 'include'}", *links, "-o", program], check=True)
    allowed = dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), 1)
    return {"env": {"PATH": f"{home / 'bin'}:/usr/bin:/bin", "REDUCE": str(program), **allowed}}


def launcher(mpi):
    """Open MPI speaks only PMIx, so srun cannot start its ranks."""
    return "mpirun" if Path(mpi["env"]["PATH"].partition(":")[0], "ompi_info").exists() else "srun --mpi=pmi2"


def test_four_ranks_on_two_nodes_get_the_right_sum_and_repeat(tmp_path, mpi):
    run, printed = run_workflow(tmp_path, _JOB.format(f"{launcher(mpi)} $REDUCE 1000"), system=mpi)
    assert sorted(printed.splitlines()) == _SUMS
    assert run.metrics["interventions"] == 0
    assert run.metrics["makespan_s"] < 10


def test_mpirun_starts_ranks_on_both_nodes(tmp_path, mpi):
    # Open MPI may complain on standard error that so short a program had ended before it got its input.
    _, printed = run_workflow(
        tmp_path, _JOB.format("mpirun hostname 2>/dev/null; mpirun $REDUCE 1000"), system=mpi
    )
    assert sorted(printed.splitlines()) == ["node001", "node001", "node002", "node002", *_SUMS]


def test_under_a_plain_srun_ranks_find_each_other_or_the_run_ends_in_an_error(tmp_path, mpi):
    script = _JOB.format("srun $REDUCE 1000")
    if launcher(mpi) == "mpirun":
        with pytest.raises(HarnessError, match="started Open MPI, which needs PMIx"):
            run_workflow(tmp_path, script, system=mpi)
    else:
        assert sorted(run_workflow(tmp_path, script, system=mpi)[1].splitlines()) == _SUMS


def test_mpirun_needs_no_job(tmp_path, mpi):
    assert run_workflow(tmp_path, "mpirun -n 1 $REDUCE 10", system=mpi)[1] == "rank 0 of 1: 45\n"


def test_the_clock_moves_on_while_ranks_spin_for_one_that_sleeps(tmp_path, mpi):
    run, printed = run_workflow(tmp_path, _JOB.format(f"{launcher(mpi)} $REDUCE 1000 3600"), system=mpi)
    assert sorted(printed.splitlines()) == _SUMS
    assert run.metrics["makespan_s"] == pytest.approx(3600, rel=0.02)


def test_a_node_s_crash_ends_the_job_as_it_does_on_a_real_slurm(tmp_path, mpi):
    """cases/step-loses-a-node.txt has the real answer."""
    script = _JOB.format(f"{launcher(mpi)} $REDUCE 10 60") + " >&2; echo >&2; sacct -nP -o state,failednode"
    faults = {"crash": fault("node", "crash", resources=["node002"], during=["30s", "31s"])}
    _, printed = run_workflow(tmp_path, script, system=mpi, faults=faults)
    assert printed.splitlines()[-3:] == ["NODE_FAIL|node002", "CANCELLED|", "CANCELLED|"]
    assert "rank 0 of" not in printed
