# `make demo` and `make test` set themselves up. They need only Python and make.
PYTHON ?= python3
UV := .tools/bin/uv
# The Pythons for which every library has a wheel. uv fetches one if none is installed.
PYTHONS ?= >=3.11,<3.14
SYNC := $(UV) sync --locked --inexact --python "$(PYTHONS)"
BIN := .venv/bin

.PHONY: demo test lint format settings dev analysts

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
	$(SYNC)

# For the tests that load our exports. These libraries need older Dask and pandas than the lock has.
analysts: $(UV)
	$(UV) venv --no-config --allow-existing --python $(BIN)/python .tools/analysts
	$(UV) pip sync --no-config --python .tools/analysts tests/export/analysts.txt

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
