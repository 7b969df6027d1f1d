# `make demo` and `make test` set themselves up. They need only Python and make.
PYTHON ?= python3
UV := .tools/bin/uv
SYNC := $(UV) sync --locked --inexact
BIN := .venv/bin

.PHONY: demo test lint format settings dev

demo: $(UV)
	$(SYNC) --no-dev
	$(BIN)/nucleiflow demo

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/lint-imports
	$(BIN)/mypy

format: dev
	$(BIN)/ruff format
	$(BIN)/snakefmt Snakefile rules

# Rewrites config/ and docs/settings.md after a change in lib/nucleiflow/settings.
settings: dev
	$(BIN)/python scripts/describe_settings.py

dev: $(UV)
	$(SYNC) --extra slurm --extra distributed --extra czi

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
