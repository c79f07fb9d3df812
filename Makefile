PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --constraint constraints.txt
PYTEST := $(BIN)/pytest --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: install serve test test-rest test-gpu lint bench

install: .venv/.installed

serve: install
	exec $(BIN)/headwater serve $(ARGS)

# Needs no network beyond the first downloads, no ../shared, no PostgreSQL and no GPU.
test: .venv/.test
	$(PYTEST) --numprocesses auto -m "not slow and not services and not gpu" $(ARGS)

# .ci/run shows how to install the programs that the `services` tests start. These tests spend much
# of their time waiting for timeouts, so they get more processes than a small machine has cores.
test-rest: .venv/.test .cache/lm-eval/.installed
	$(PYTEST) --numprocesses 4 -m "(slow or services) and not gpu" $(ARGS)

# Needs a CUDA device, and a CUDA build of torch.
test-gpu: .venv/.test
	$(BIN)/pytest -m gpu --no-skips $(ARGS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Headwater needs Python 3.11 or newer. Name one with PYTHON=.")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.installed
	$(PIP) --editable ".[$*]"
	touch $@

# A client, so it has an environment of its own, with no torch.
.cache/lm-eval/.installed:
	$(PYTHON) -m venv .cache/lm-eval
	.cache/lm-eval/bin/pip install "lm-eval[api]==0.4.13" "transformers>=5.27,<6"
	touch $@
