# Comparisons with a real Slurm or HTCondor, which each target sets up for itself. They need root, on Debian 12.
.PHONY: record-slurm record-condor compare-workflows build/clients test-mpi

# Writes the answers in tests/slurm/cases/ again: all, in about 40 minutes, or those that ARGS names.
# With SLURM_RELEASE=22.05 it writes nothing, and prints where that release answers otherwise.
record-slurm: build
	PYTHONPATH=tests $(BIN)/python tests/slurm/record.py $(ARGS)

# Each folder in WORKFLOWS has a scenario.toml, and may have a requirements.txt.
# CLIENTS may name a virtual environment that has those requirements already.
WORKFLOWS ?= $(wildcard ../shared/workflows/*)
CLIENTS ?= build/clients
compare-workflows: build $(CLIENTS)
	PYTHONPATH=tests $(BIN)/python tests/slurm/compare_workflows.py $(CLIENTS) $(WORKFLOWS)

build/clients:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet pip $(addprefix -r ,$(wildcard $(WORKFLOWS:=/requirements.txt)))

# Real ranks of each MPI that is installed in one of MPI_HOMES. By default that is MPICH's wheel; no root is needed.
MPI_HOMES ?= build/mpich
test-mpi: build $(MPI_HOMES)
	MPI_HOMES="$(MPI_HOMES)" $(BIN)/python -m pytest tests/slurm/test_mpi.py

build/mpich:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet mpich==4.3.2

# Writes the answers in tests/condor/answers.txt again, in about a minute.
record-condor: build
	PYTHONPATH=tests $(BIN)/python tests/condor/record.py
