PYTHON ?= python3
UPSTREAM ?= local:HuggingFaceTB/SmolLM2-360M-Instruct
BIN := .venv/bin

.PHONY: install run test lint lock

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Dubito needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[nli,local,litellm,otel,dev]'
	touch $@

run: install
	DUBITO_STORE_TEXT=$${DUBITO_STORE_TEXT:-true} $(BIN)/dubito serve --upstream '$(UPSTREAM)' --demo

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	$(BIN)/pytest

# Pins what is installed in .venv. A local version such as torch's "+cpu" would not resolve elsewhere.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
