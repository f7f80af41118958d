PYTHON ?= python3
BIN := .venv/bin
# uv finds or downloads the interpreter that .python-version names. Without uv on the PATH, the
# default Python installs a private copy.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: setup audit test lint

setup: .venv/installed

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

.venv/interpreter: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/installed: pyproject.toml .venv/interpreter
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable ".[dev]"
	touch $@

audit: setup
	$(BIN)/taskspace audit

test: setup
	$(BIN)/pytest -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
