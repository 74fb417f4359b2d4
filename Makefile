# Every target sets up what it needs in $(VENV). Only Python 3.11+, a C compiler and make are assumed.
VENV ?= .venv
BIN := $(VENV)/bin
# Whether a Python is new enough, and has the parts that some systems pack separately.
usable = $(1) -c 'import ensurepip, os, sys, sysconfig; \
  sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
  $(call usable,$$python) && echo $$python && break; done)
SOURCES := pyproject.toml setup.py MANIFEST.in README.md pytest_chaos_sim.py chaos _core scenarios
CORE := $(shell find _core -name '*.pyx' -o -name '*.pxd')
SUPERVISOR := $(shell find _core/supervisor -name '*.[ch]')

.PHONY: wheel test-hosts test-arm FORCE
.PHONY: demo build test fuzz fuzz-judge test-checked net test-sanitized test-install test-pythons lint docs pin validation clean

demo: build
	@$(BIN)/chaos-sim run mid-queue-build-failure

build: $(VENV)/.built
	@$(BIN)/python -m compileall -q chaos _core

test: build $(VENV)/.extra-test
	$(BIN)/pytest -n auto $(ARGS)

# The property tests, with fifty times the examples.
fuzz: build $(VENV)/.extra-test
	CHAOS_SIM_FUZZ=long $(BIN)/pytest -n auto -m hypothesis --timeout 3600 $(ARGS)

# Generated workflows, whose verdicts are held to an independent model. It takes about six minutes.
WORKFLOWS ?= 2000
fuzz-judge: build $(VENV)/.extra-test
	PYTHONPATH=tests $(BIN)/python tests/judging/fuzz.py $(WORKFLOWS)

# The core with its invariants switched on, in a copy of the package that leaves the usual build alone.
CHECKED := PYTHONPATH=build/checked/lib PYTHONSAFEPATH=1
build/checked/lib: build
	CHAOS_SIM_CHECKED=1 $(BIN)/python setup.py --quiet build --build-lib $@

test-checked: build/checked/lib $(VENV)/.extra-test
	$(CHECKED) CHAOS_SIM_CHECKED=1 $(BIN)/pytest -n auto tests/net tests/verdicts tests/core $(ARGS)

# The long run of the generated scenarios. It takes about ten minutes.
SCENARIOS ?= 100000
net: build/checked/lib $(VENV)/.extra-test
	$(CHECKED) $(BIN)/python tests/net/cast.py $(SCENARIOS) $(ARGS)

# The suite on a core built with bounds checks and the address and undefined-behaviour sanitizers.
# Python itself is not built with them, so it is linked anew with their run time, and its own leaks are let be.
EMBED = $(shell $(PYTHON) -c "import sysconfig; print('-I{INCLUDEPY} -L{LIBPL} -L{LIBDIR} -Wl,-rpath,{LIBDIR} \
  -lpython{LDVERSION} {LIBS} {SYSLIBS} {LINKFORSHARED}'.format_map(sysconfig.get_config_vars()))")
test-sanitized: $(VENV)/.tools
	rm -rf build/sanitized-source build/sanitized/bin/python* && mkdir -p build/sanitized-source
	cp -R $(SOURCES) build/sanitized-source
	CHAOS_SIM_SANITIZE=1 $(BIN)/pip wheel --quiet --no-deps --no-build-isolation -w build/sanitized-source build/sanitized-source
	$(call install_into,build/sanitized,$(PYTHON),build/sanitized-source/*.whl)
	cc -fsanitize=address,undefined tests/sanitized_python.c $(EMBED) -Wl,--no-as-needed -lstdc++ -o build/sanitized/launcher
	for python in build/sanitized/bin/python*; do ln -f build/sanitized/launcher $$python; done
	CHAOS_SIM_SANITIZE=1 PYTHONSAFEPATH=1 build/sanitized/bin/pytest -n auto --timeout 3600 $(ARGS)

# A manylinux wheel in dist/, made from the sdist. auditwheel finds the oldest C library that it runs with.
wheel: $(VENV)/.tools
	$(BIN)/pip install --quiet auditwheel build patchelf
	rm -rf build/wheel dist/*.whl && mkdir -p build
	$(BIN)/python -m build --outdir build/wheel . >build/wheel.log 2>&1 || { cat build/wheel.log; exit 1; }
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

# Installs outside the checkout, from that wheel with no compiler and from a git URL, and runs each.
test-install: wheel
	PYTHON=$(abspath $(BIN))/python bash tests/install.sh

# The supervisor's tests and the WORKFLOWS (see tests/slurm/slurm.mk), with the limits of Docker and of RHEL 8.
test-hosts: build $(VENV)/.extra-test
	$(MAKE) --no-print-directory $(CLIENTS)
	PATH="$(abspath $(BIN)):$$PATH" bash tests/hosts/mocked.sh $(CLIENTS) $(WORKFLOWS)

# The supervisor's C cases on a 64-bit Arm kernel, in an emulator. The script says what it needs.
test-arm:
	bash tests/hosts/arm.sh $(ARGS)

PYTHONS ?= python3.11 python3.12 python3.13 python3.14
test-pythons:
	for python in $(PYTHONS); do $(MAKE) test PYTHON=$$python VENV=.venv-$$(basename $$python) || exit; done

validation: build $(VENV)/.extra-test
	$(BIN)/python tests/validation/page.py

lint: build $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CORE)
	@mkdir -p build/typing/chaos && ln -sfn ../../../_core build/typing/chaos/_core
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml --ignore-missing-stub --ignore-disjoint-bases \
	  --allowlist tests/stub_allowlist.txt chaos._core

# The manual as a site, in build/site. A broken link or a page left out of mkdocs.yml fails it.
docs: $(VENV)/.extra-docs
	$(BIN)/mkdocs build

# At a release: promises the names that its manual shows.
pin: build $(VENV)/.extra-test
	PYTHONPATH=tests $(BIN)/python tests/release/test_public.py

clean:
	rm -rf build dist .venv .venv-* *.egg-info
	find _core -name '*.so' -delete

-include benchmarks/bench.mk scenarios/real/real.mk tests/slurm/slurm.mk

define NO_PYTHON
chaos-sim needs Python 3.11 or later, with its headers and its venv module. $(or $(PYTHON),The python3 on PATH) falls short.
  RHEL, Rocky, Alma:  dnf install python3.12-devel
  Debian, Ubuntu:     apt-get install python3-dev python3-venv  (Ubuntu 22.04: python3.11-dev python3.11-venv)
  without root:       module load python, or conda create -n chaos python=3.12
To name one yourself: make PYTHON=/path/to/python
endef

define install_into
	$(2) -m venv $(1)
	$(1)/bin/pip install --quiet "$$(echo $(3))[test]"
	$(1)/bin/pip install --quiet --no-deps --force-reinstall $(3)
endef

# Our environment is made again if its Python is unfit, or if the install failed and another Python is named.
RETRYING = $(and $(filter command,$(origin PYTHON)),$(if $(wildcard $(VENV)/.installed),,FORCE))
$(VENV)/.tools: export MESSAGE = $(NO_PYTHON)
$(VENV)/.tools: $(shell $(call usable,$(BIN)/python) || echo FORCE) $(RETRYING)
	@$(call usable,$(or $(PYTHON),false)) || { echo "$$MESSAGE" >&2; exit 1; }
	@command -v $(firstword $(CC)) >/dev/null || { echo "chaos-sim needs a C compiler: install gcc." >&2; exit 1; }
	@if [ -e $@ ] && [ -n "$(filter .venv .venv-%,$(VENV))" ]; then rm -rf $(VENV); \
	elif [ -e $(BIN)/python ] && ! $(call usable,$(BIN)/python); then \
	  echo "$(VENV) has an unfit Python. Remove it, or name another folder: make VENV=FOLDER" >&2; exit 1; fi
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'setuptools>=70.1' 'Cython>=3.1'
	@touch $@

$(VENV)/.installed: $(VENV)/.tools pyproject.toml
	@echo "Installing chaos-sim into $(VENV) and compiling its core; this takes a minute or two, once."
	@$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@ $(VENV)/.built

$(VENV)/.built: $(VENV)/.installed setup.py $(CORE) $(SUPERVISOR)
	@if [ -n "$$(find setup.py $(CORE) $(SUPERVISOR) -newer $@)" ]; then $(BIN)/python setup.py --quiet build_ext --inplace; fi
	@touch $@

# The extras are read from pyproject.toml and installed by name, so that the core is not compiled again.
$(VENV)/.extra-%: $(VENV)/.installed
	@$(BIN)/python -c "import tomllib; \
	  print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	@touch $@
