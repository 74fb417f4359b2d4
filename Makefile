# Every target sets up what it needs in $(VENV). Only Python 3.11+, a C compiler and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py MANIFEST.in README.md chaos _core scenarios
CORE := $(shell find _core -name '*.pyx' -o -name '*.pxd')
SUPERVISOR := $(shell find _core/supervisor -name '*.[ch]')

.PHONY: demo build test fuzz test-checked net test-sanitized test-install test-pythons lint pin validation clean

demo: build
	@$(BIN)/chaos-sim run mid-queue-build-failure

build: $(VENV)/.built
	@$(BIN)/python -m compileall -q chaos _core

test: build $(VENV)/.extra-test
	$(BIN)/pytest -n auto $(ARGS)

# The property tests, with fifty times the examples.
fuzz: build $(VENV)/.extra-test
	CHAOS_SIM_FUZZ=long $(BIN)/pytest -n auto -m hypothesis --timeout 3600 $(ARGS)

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

# Installs outside the checkout, from a wheel built from the sdist and from a git URL, and runs each.
test-install: $(VENV)/.tools
	PYTHON=$(PYTHON) bash tests/install.sh

PYTHONS ?= python3.11 python3.12 python3.13
test-pythons:
	for python in $(PYTHONS); do $(MAKE) test PYTHON=$$python VENV=.venv-$$(basename $$python) || exit; done

validation: build $(VENV)/.extra-test
	$(BIN)/python tests/validation/page.py

lint: $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CORE)
	@mkdir -p build/typing/chaos && ln -sfn ../../../_core build/typing/chaos/_core
	$(BIN)/mypy

# At a release: promises the names that its manual shows.
pin: build $(VENV)/.extra-test
	PYTHONPATH=tests $(BIN)/python tests/release/test_public.py

clean:
	rm -rf build .venv .venv-* *.egg-info
	find _core -name '*.so' -delete

-include benchmarks/bench.mk scenarios/real/real.mk tests/slurm/slurm.mk

define install_into
	$(2) -m venv $(1)
	$(1)/bin/pip install --quiet "$$(echo $(3))[test]"
	$(1)/bin/pip install --quiet --no-deps --force-reinstall $(3)
endef

$(VENV)/.tools:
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
