PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
UV := uv==0.13.15

.PHONY: run help test test-chains test-identity test-profiles test-remedies test-tracing test-commands score score-live demo bench bench-recovery lint docs test-browser screenshots test-faults fuzz soak test-install test-lowest test-release test-replicas test-deploy test-clients test-dashboards dashboards install constraints

## Starts the proxy. Options go in ARGS, as in `make run ARGS=--shadow`
run: $(READY)
	@$(BIN)/loopwarden serve $(ARGS)

## Lists these targets
help:
	@awk -F: '/^## / { text = substr($$0, 4); next } text { printf "%-16s %s\n", $$1, text; text = "" }' Makefile

## Runs the tests that are quick and need no server
test: $(READY)
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 $(ARGS)

## Repeats the end-to-end tests with histories that the provider keeps
test-chains: $(READY)
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 -m "chains and not replicas" $(ARGS)

## Finds the runs of look-alikes, laps, side requests and refreshed tokens
test-identity: $(READY)
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 -m "identity and not chains" $(ARGS)

## Tries every kind of edit against each provider's rules
test-profiles: $(READY)
	$(BIN)/pytest -m "profiles and not chains" $(ARGS)

## Withholds calls and hands runs off, in each dialect
test-remedies: $(READY)
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 -m "remedies and not chains" $(ARGS)

## Checks spans at a loopback OTLP receiver
test-tracing: $(READY)
	$(BIN)/pytest -m "tracing and not commands" $(ARGS)

## Tests that start whole processes (needs redis-server)
test-commands: $(READY)
	$(BIN)/pytest -m commands $(ARGS)

## Runs the demo, which needs no key
demo: $(READY)
	@$(BIN)/loopwarden demo

## Measures CPU and memory beside a bare pass-through
bench: $(READY)
	@$(BIN)/python -m tools.benchmarks $(ARGS)

## Counts the stuck tasks that a real model finishes, as in ARGS="--url URL --model NAME"
bench-recovery: $(READY)
	@$(BIN)/python -m tools.recovery $(ARGS)

CORPUS ?= ../shared/corpus
## Scores detection on the recorded runs in CORPUS, and fails if a figure has fallen
score: $(READY)
	@$(BIN)/python -m tools.corpus $(CORPUS) $(BIN)/loopwarden

## Checks that the live proxy and `replay` agree on the recorded runs in CORPUS
score-live: $(READY)
	@$(BIN)/python -m tools.corpus.live $(CORPUS) $(ARGS)

## Checks style, types and the direction of imports
lint: $(READY) lint-console
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

VENDOR := proxy/loopwarden/console/static/vendor
.PHONY: lint-console vendor

## Checks the console's JavaScript with Biome and tsc. Needs Node 20
lint-console: $(READY) node_modules/.installed
	mkdir -p build
	$(BIN)/python -m tools.console_types > build/api.d.ts
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc
	sh tools/console_vendor.sh build/vendor
	diff -rq build/vendor $(VENDOR)

## Copies the versions of Preact and htm in package.json into the console
vendor: node_modules/.installed
	sh tools/console_vendor.sh $(VENDOR)

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@

## Rewrites the reference tables and the JSON Schema from the source
docs: $(READY)
	$(BIN)/python -m docs.generate

## Drives the console in chromium, or in the browser that CHROMIUM names
test-browser: $(READY)
	$(BIN)/pytest -m browser $(ARGS)

## Saves a picture of every page in build/screenshots, and times the largest
screenshots: $(READY)
	$(BIN)/pytest -q -s tests/browser/tour.py

## Tests odd bodies, limits, broken peers, signals, a full disk and a planted key
test-faults: $(READY)
	$(BIN)/pytest -m faults $(ARGS)

FUZZ_INPUTS ?= 100000
## Gives the body and stream readers FUZZ_INPUTS generated inputs
fuzz: $(READY)
	FUZZ_INPUTS=$(FUZZ_INPUTS) $(BIN)/pytest tests/faults/test_readers.py $(ARGS)

## Sends mixed traffic and faults for ten minutes, or as in ARGS="--minutes 60"
soak: $(READY)
	@$(BIN)/python -m tools.soak $(ARGS)

## Installs a wheel, and the last commit, each in a fresh environment
test-install: $(READY)
	$(BIN)/pytest -m packaging $(ARGS)

## Serves with the lowest version of each dependency that we declare (needs redis-server)
test-lowest: $(READY)
	$(PYTHON) -m venv --clear build/lowest
	build/lowest/bin/python -m pip install --quiet --disable-pip-version-check $(UV)
	build/lowest/bin/uv pip install --quiet --python build/lowest/bin/python --resolution lowest-direct -e '.[redis,otel]'
	$(BIN)/pytest -m lowest $(ARGS)

## Holds the code to the release's ledger and interface (needs git's history, redis-server)
test-release: $(READY)
	$(BIN)/pytest -m release $(ARGS)

## Tests both stores' contract, and replicas (needs redis-server)
test-replicas: $(READY)
	$(BIN)/pytest -m replicas $(ARGS)

## Validates deploy/ (needs docker-compose, kustomize, kubernetes-validate, systemd-analyze)
test-deploy: $(READY)
	$(BIN)/pytest -m deploy $(ARGS)

CLIENTS := .venv-clients
## Runs real agent frameworks through the proxy (needs Node 22)
test-clients: $(READY) $(CLIENTS)/.python $(CLIENTS)/.node
	$(BIN)/pytest -m clients $(ARGS)

$(CLIENTS)/.python: tests/clients/requirements.txt
	$(PYTHON) -m venv $(CLIENTS)
	$(CLIENTS)/bin/python -m pip install --quiet --disable-pip-version-check $(UV)
	$(CLIENTS)/bin/uv pip install --quiet --python $(CLIENTS)/bin/python -r $<
	@touch $@

$(CLIENTS)/.node: tests/clients/package.json
	@node -e 'process.exit(+(parseInt(process.versions.node) < 22))' || { echo "Node 22 or later must be on PATH." >&2; exit 1; }
	mkdir -p $(CLIENTS)/bin $(CLIENTS)/node
	ln -sf "$$(node -p process.execPath)" $(CLIENTS)/bin/node
	cp $< $(CLIENTS)/node/
	npm install --prefix $(CLIENTS)/node --no-package-lock --no-audit --no-fund
	@touch $@

## Rewrites the Grafana dashboards from the source
dashboards: $(READY)
	$(BIN)/python -m grafana.generate

## Tests the dashboards and alerts (needs prometheus, promtool, redis-server)
test-dashboards: $(READY)
	$(BIN)/pytest -m prometheus $(ARGS)

## Sets up .venv
install: $(READY)

## Pins the installed versions in constraints.txt
constraints:
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable; } > constraints.new
	mv constraints.new constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
