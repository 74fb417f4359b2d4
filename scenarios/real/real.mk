# The real libraries, in pinned environments of their own. pip must compile them: what a run compiles goes with it.
REAL := build/real
REAL_PIP = $(BIN)/pip --python $(@D)/bin/python

.PHONY: real-environments test-real

real-environments: build
	@$(MAKE) --no-print-directory --jobs 2 $(REAL)/current/.ready $(REAL)/old/.ready $(REAL)/tools/.ready
	@$(MAKE) --no-print-directory $(REAL)/reframe-4.9.0/.ready $(REAL)/reframe-4.9.1/.ready

test-real: real-environments $(VENV)/.extra-test
	CHAOS_SIM_REAL=1 $(BIN)/pytest -n auto tests/real $(ARGS)

$(REAL)/old/.ready: scenarios/real/old.txt
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(REAL_PIP) install --quiet --no-deps --requirement $<
	@touch $@

# chaos-sim need not be installed beside the program. It is here to show that it can be.
$(REAL)/current/.ready: scenarios/real/current.txt pyproject.toml
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir $(@D)/wheel .
	$(REAL_PIP) install --quiet --requirement $< $(@D)/wheel/*.whl
	@touch $@

# Every planted bug, where `make test` plants two.
.PHONY: test-planted
test-planted: build $(VENV)/.extra-test
	CHAOS_SIM_PLANTED=1 $(BIN)/pytest -n auto --timeout 3600 tests/planted $(ARGS)

# One release of ReFrame, which finds what it needs in the current environment.
$(REAL)/reframe-%/.ready: $(REAL)/current/.ready
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(REAL_PIP) install --quiet --no-deps reframe-hpc==$*
	ls -d $(abspath $(REAL))/current/lib/*/site-packages > $$(ls -d $(@D)/lib/*/site-packages)/current.pth
	@touch $@

# The workflow tools in which `explore` has found defects, at the releases that have them.
.PHONY: test-findings
test-findings: build $(REAL)/tools/.ready $(VENV)/.extra-test
	PATH="$(abspath $(REAL))/tools/bin:$$PATH" CHAOS_SIM_REAL=1 CHAOS_SIM_FINDINGS=1 \
	  $(BIN)/pytest -n auto --timeout 3600 tests/real/test_findings.py $(ARGS)

$(REAL)/tools/.ready: scenarios/real/findings/tools.txt
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(REAL_PIP) install --quiet --requirement $<
	@touch $@

# Needs the packages of ../shared/workflows on the PATH.
.PHONY: test-replay
test-replay: build $(VENV)/.extra-test
	CHAOS_SIM_REPLAY=50 $(BIN)/pytest -n auto --timeout 7200 -rP tests/replay/test_against_plain.py $(ARGS)

# Real servers. PostgreSQL comes from Debian's postgresql-15, or from conda-forge's postgresql=15, on the PATH.
# The systems in ../shared/services run too, if their packages and servers are on the PATH.
.PHONY: test-services
test-services: build $(REAL)/services/.ready $(VENV)/.extra-test
	PATH="$(abspath $(REAL))/services/bin:$$PATH:/usr/lib/postgresql/15/bin" CHAOS_SIM_REAL=1 CHAOS_SIM_SERVICES=1 \
	  CHAOS_SIM_POWER=200 $(BIN)/pytest -n auto --timeout 3600 tests/real/test_services.py tests/nodes/test_power_loss.py $(ARGS)

$(REAL)/services/.ready: scenarios/real/services/packages.txt
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(REAL_PIP) install --quiet --requirement $<
	@touch $@
