PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
PYTEST := -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile
LOWEST ?= .venv-lowest

.PHONY: demo test studies test-lowest lint format reference

demo: $(VENV)/.installed
	$(BIN)/restive plan examples/simulated_calls.csv --budget 10 --group region \
		--reward engaged=1 --reward wavering=0.5 --reward lapsed=0

test: lint
	$(BIN)/python $(PYTEST) -m 'not study'

studies: $(VENV)/.installed-dev
	$(BIN)/python $(PYTEST) -m study

test-lowest: $(LOWEST)/.installed-lowest
	$(LOWEST)/bin/python $(PYTEST) -m 'not study'

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

reference: $(VENV)/.installed-dev
	$(BIN)/python docs/write_reference.py

# pip is the target because a set-up that fails halfway leaves a python without it.
$(BIN)/pip $(LOWEST)/bin/pip: %/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("restive needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $*

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

# Each "name>=version" in pyproject.toml becomes the constraint "name==version".
$(LOWEST)/.installed-lowest: pyproject.toml constraints.txt | $(LOWEST)/bin/pip
	grep -oE '"[a-z][a-z0-9_-]*>=[0-9.]+' pyproject.toml | tr -d '"' | tr '>' '=' > $(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --disable-pip-version-check --constraint constraints.txt \
		--constraint $(LOWEST)/floors.txt --editable '.[test]'
	@touch $@
