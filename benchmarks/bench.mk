# make bench [ARGS="-k hold"] [SAVE=run.json] [AGAINST=run.json]; benchmarks/README.md has the method.
LAST_RUN := .benchmarks/last.json
BENCH = $(BIN)/pytest benchmarks $(if $(AGAINST),--against=$(AGAINST)) $(ARGS)

.PHONY: bench bench-quick bench-docs

# The run is saved under another name first, as pytest-benchmark empties the file before it starts.
bench: build $(VENV)/.extra-bench
	@mkdir -p .benchmarks
	@$(BENCH) --benchmark-json=$(LAST_RUN).part; status=$$?; \
	  if [ -s $(LAST_RUN).part ]; then mv $(LAST_RUN).part $(LAST_RUN) $(if $(SAVE),&& cp $(LAST_RUN) $(SAVE)) || exit; fi; \
	  exit $$status

bench-quick: build $(VENV)/.extra-bench
	$(BENCH) --quick

# Writes the figures of the last `make bench` into results.md, the manual and the README.
bench-docs: build
	$(BIN)/python benchmarks/manual.py $(LAST_RUN) benchmarks/results.md docs/performance.md README.md
