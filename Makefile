PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: run test test-commands score demo bench lint docs test-browser screenshots test-faults fuzz soak test-install test-release test-replicas test-deploy test-clients test-dashboards dashboards install constraints

# Options go in ARGS, as in `make run ARGS="--shadow"`.
run: $(READY)
	@$(BIN)/loopwarden serve $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 $(ARGS)

# The tests that start whole processes one after another. Needs redis-server on PATH.
test-commands: $(READY)
	$(BIN)/pytest tests/cli/test_live_demo.py tests/cli/test_run.py tests/benchmarks/test_*.py $(ARGS)

demo: $(READY)
	@$(BIN)/loopwarden demo

bench: $(READY)
	@$(BIN)/python -m tests.benchmarks $(ARGS)

# Scores detection on recorded runs, if CORPUS is there, and fails if a figure has fallen back.
CORPUS ?= ../shared/corpus
score: $(READY)
	@$(BIN)/python -m tests.corpus $(CORPUS) $(BIN)/loopwarden

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Rewrites the reference tables and the JSON Schema from the source.
docs: $(READY)
	$(BIN)/python -m docs.generate

# Drives the console in chromium, or in the browser that CHROMIUM names.
test-browser: $(READY)
	$(BIN)/pytest tests/browser/test_*.py $(ARGS)

# Pictures of every page go to build/screenshots, and the largest pages are timed.
screenshots: $(READY)
	$(BIN)/pytest -q -s tests/browser/tour.py

# Odd bodies, limits, broken peers, signals, a full disk and a planted key.
test-faults: $(READY)
	$(BIN)/pytest tests/faults/test_*.py $(ARGS)

# The property tests of the body and stream readers, on many more inputs.
FUZZ_INPUTS ?= 100000
fuzz: $(READY)
	FUZZ_INPUTS=$(FUZZ_INPUTS) $(BIN)/pytest tests/faults/test_readers.py $(ARGS)

# Ten minutes of mixed traffic and faults, or as in `make soak ARGS="--minutes 60"`.
soak: $(READY)
	@$(BIN)/python -m tests.soak $(ARGS)

# Installs a wheel, and the last commit by its git URL, each in a fresh environment.
test-install: $(READY)
	$(BIN)/pytest tests/packaging/test_install.py $(ARGS)

# Holds today's code to the release's ledger and interface. Needs git's history and redis-server.
test-release: $(READY)
	$(BIN)/pytest tests/release/test_*.py $(ARGS)

# Both ledgers' contract, and replicas on a real redis-server, which must be on PATH.
test-replicas: $(READY)
	$(BIN)/pytest tests/replicas/test_*.py $(ARGS)

# Validates deploy/. Needs docker-compose, kustomize, kubernetes-validate and systemd-analyze.
test-deploy: $(READY)
	$(BIN)/pytest tests/deploy/test_*.py $(ARGS)

# Runs real agent frameworks through the proxy. They get an environment of their own.
CLIENTS := .venv-clients
test-clients: $(READY) $(CLIENTS)/.python $(CLIENTS)/.node
	$(BIN)/pytest tests/clients/test_*.py $(ARGS)

$(CLIENTS)/.python: tests/clients/requirements.txt
	$(PYTHON) -m venv $(CLIENTS)
	$(CLIENTS)/bin/python -m pip install --quiet --disable-pip-version-check uv==0.13.15
	$(CLIENTS)/bin/uv pip install --quiet --python $(CLIENTS)/bin/python -r $<
	@touch $@

$(CLIENTS)/.node: tests/clients/package.json
	@node -e 'process.exit(+(parseInt(process.versions.node) < 22))' || { echo "Node 22 or later must be on PATH." >&2; exit 1; }
	mkdir -p $(CLIENTS)/bin $(CLIENTS)/node
	ln -sf "$$(node -p process.execPath)" $(CLIENTS)/bin/node
	cp $< $(CLIENTS)/node/
	npm install --prefix $(CLIENTS)/node --no-package-lock --no-audit --no-fund
	@touch $@

dashboards: $(READY)
	$(BIN)/python -m grafana.generate

# Needs prometheus, promtool and redis-server on PATH.
test-dashboards: $(READY)
	$(BIN)/pytest tests/dashboards/live/test_*.py $(ARGS)

install: $(READY)

constraints:
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable; } > constraints.new
	mv constraints.new constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
