# Every target sets up what it needs in $(VENV). Only Python 3.11+, a C compiler and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORE := $(shell find _core -name '*.pyx' -o -name '*.pxd')

.PHONY: demo build test lint clean

demo: build
	@$(BIN)/chaos-sim run mid-queue-build-failure

build: $(VENV)/.built

test: build $(VENV)/.extra-test
	$(BIN)/pytest -n auto $(ARGS)

lint: $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(CORE)
	@mkdir -p build/typing/chaos && ln -sfn ../../../_core build/typing/chaos/_core
	$(BIN)/mypy

clean:
	rm -rf build $(VENV) *.egg-info
	find _core -name '*.so' -delete

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'setuptools>=70.1' 'Cython>=3.1'
	@touch $@

$(VENV)/.installed: $(VENV)/.tools pyproject.toml
	@echo "Installing chaos-sim into $(VENV) and compiling its core; this takes a minute or two, once."
	@$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@ $(VENV)/.built

$(VENV)/.built: $(VENV)/.installed setup.py $(CORE)
	@if [ -n "$$(find setup.py $(CORE) -newer $@)" ]; then $(BIN)/python setup.py --quiet build_ext --inplace; fi
	@touch $@

# The extras are read from pyproject.toml and installed by name, so that the core is not compiled again.
$(VENV)/.extra-%: $(VENV)/.installed
	@$(BIN)/python -c "import tomllib; \
	  print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	@touch $@
