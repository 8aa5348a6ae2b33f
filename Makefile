PYTHON ?= python3
UPSTREAM ?= local:HuggingFaceTB/SmolLM2-360M-Instruct
BIN := .venv/bin

.PHONY: install run test lint lock litellm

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

# A file's tests stay in one process, so that its model is loaded once.
test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Pins what is installed in .venv. A local version such as torch's "+cpu" would not resolve elsewhere.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

# LiteLLM's proxy, for the guardrail's test and the overhead benchmark. Its pins clash with those in .venv.
litellm: .venv-litellm/.installed

.venv-litellm/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-litellm
	.venv-litellm/bin/pip install --quiet --no-compile 'litellm[proxy]~=1.108.0' --editable .
	touch $@
