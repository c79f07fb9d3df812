PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: install serve test test-all lint bench

install: .venv/.installed

serve: install
	exec $(BIN)/headwater serve $(ARGS)

# Needs no network beyond the first downloads, no ../shared, no PostgreSQL and no GPU.
test: .venv/.test
	$(BIN)/pytest -m "not slow and not services" $(ARGS)

# The rest too. .ci/run shows how to install what the `services` tests start.
test-all: .venv/.test
	$(BIN)/pytest $(ARGS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Headwater needs Python 3.11 or newer. Name one with PYTHON=.")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.installed
	$(PIP) --editable ".[$*]"
	touch $@
