# Comparisons with a real Slurm, which each target sets up for itself. They need root, on Debian 12.
.PHONY: record-slurm compare-workflows

# Writes the answers in tests/slurm/cases/ again: all, in about 25 minutes, or those that ARGS names.
record-slurm: build
	PYTHONPATH=tests $(BIN)/python tests/slurm/record.py $(ARGS)

# Each folder in WORKFLOWS has a scenario.toml, and may have a requirements.txt.
WORKFLOWS ?= $(wildcard ../shared/workflows/*)
compare-workflows: build
	$(PYTHON) -m venv build/clients
	cat /dev/null $(wildcard $(WORKFLOWS:=/requirements.txt)) | build/clients/bin/pip install --quiet -r /dev/stdin
	PYTHONPATH=tests $(BIN)/python tests/slurm/compare_workflows.py build/clients $(WORKFLOWS)
