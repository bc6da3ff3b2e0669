# Each target sets up what it needs in .venv.
PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs

demo: .venv/.installed
	$(BIN)/urfield demo -o urfield-demo

test: .venv/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright src
	$(BIN)/lint-imports

docs: .venv/.installed-docs
	$(BIN)/python docs/write_keys.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
