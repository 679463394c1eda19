# Each target sets up what it needs in $(VENV). PYTHON must be 3.15 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lint-js

demo: $(VENV)/.has-mirkdd
	rm -rf demo-out
	MIRKDD_STORE= $(BIN)/mirkdd separate data/demo.flac --out demo-out

# One thread for each test process, since there is a process for each core.
test: $(VENV)/.has-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -rs --numprocesses auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Needs Node.js 26.
lint-js:
	npm ci --silent
	npm run --silent lint

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "mirkdd needs Python 3.15 or later: set PYTHON to one")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-mirkdd: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/.has-mirkdd
