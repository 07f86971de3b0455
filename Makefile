PYTHON ?= python3
BIN := .venv/bin
# Notebook kernels are found through PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: reproduce test lint notebooks

reproduce: .venv/installed
	$(BIN)/spikecore reproduce $(ARGS)

test: .venv/installed
	OPENBLAS_NUM_THREADS=$${OPENBLAS_NUM_THREADS:-1} $(BIN)/python -m pytest -n 2 --dist loadscope $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/installed
	$(BIN)/python tools/refresh_notebooks.py $(ARGS)

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable ".[dev]"
	touch $@
