PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 4 --maxschedchunk 1

MIN_PYTHON_VERSION := 3.15
MIN_NODE_VERSION := 26
# Arguments that make an interpreter exit with code 1 if it is too old.
PYTHON_VERSION_TEST := -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(MIN_PYTHON_VERSION)".split("."))))'
NODE_VERSION_TEST := -e 'process.exit(parseInt(process.versions.node) < $(MIN_NODE_VERSION) ? 1 : 0)'

# .ci/run installs these programs for the slow tests, `make chaos` and `make bench`.
export PATH := $(PATH):$(CURDIR)/.tools/temporalio-cli/bin:$(CURDIR)/.tools/rclone/bin
export PATH := $(PATH):$(CURDIR)/.tools/actionlint/bin:$(CURDIR)/.tools/gitea/bin

# Without cached bytecode, every process of the tests and benchmarks compiles the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install check-python check-node demo test test-slow test-agents chaos lint bench

install: .venv/installed

check-python:
	@$(PYTHON) $(PYTHON_VERSION_TEST) 2>/dev/null || { \
		echo "error: relook requires Python $(MIN_PYTHON_VERSION) or later, but \`$(PYTHON) --version\` prints: $$($(PYTHON) --version 2>&1)"; \
		echo "Install it, or select it with \`make PYTHON=python$(MIN_PYTHON_VERSION)\`."; \
		exit 1; } >&2

check-node:
	@node $(NODE_VERSION_TEST) 2>/dev/null || { \
		echo "error: the tests require Node.js $(MIN_NODE_VERSION) or later, but \`node --version\` prints: $$(node --version 2>&1)"; \
		echo "Install it, and put it first in PATH."; \
		exit 1; } >&2

# Creates the virtual environment $(1), unless it exists with a Python that is new enough.
create_venv = $(1)/bin/python $(PYTHON_VERSION_TEST) 2>/dev/null \
	|| { $(MAKE) --no-print-directory check-python && $(PYTHON) -m venv --clear $(1); }

.venv/installed: pyproject.toml constraints.txt
	@$(call create_venv,.venv)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

.agents/installed: tests/adapters/agent_clis/package.json | check-node
	mkdir -p .agents
	cp $< .agents/
	cd .agents && npm install --no-audit --no-fund --no-package-lock
	touch $@

.peers/installed: benchmarks/peers.txt
	@$(call create_venv,.peers)
	.peers/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

demo: install
	$(BIN)/relook demo

test: install check-node
	$(PYTEST)

test-slow: install check-node
	$(PYTEST) -m slow

test-agents: install .agents/installed
	$(PYTEST) -m agents

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)
	$(BIN)/python -m tests.chaos.cluster $(CLUSTER_ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .peers/installed
	$(BIN)/python -m benchmarks
