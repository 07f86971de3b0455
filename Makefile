PYTHON ?= python3
BIN := .venv/bin

.PHONY: reproduce test browser lint notebooks mutations

reproduce: .venv/installed
	$(BIN)/spikecore reproduce $(ARGS)

# Two test processes share the cores; the results do not depend on the thread count.
test: .venv/installed
	OPENBLAS_NUM_THREADS=$${OPENBLAS_NUM_THREADS:-1} $(BIN)/python -m pytest -n 2 --dist loadscope $(ARGS)

# Needs Chromium on the path, or BROWSER_PATH.
browser: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable ".[browser]"
	$(BIN)/python -m pytest tests/browser/test_*.py $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/installed
	$(BIN)/python tools/refresh_notebooks.py $(ARGS)

mutations: .venv/installed
	$(BIN)/python tools/mutations.py $(ARGS)

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("spikecore needs Python 3.11 or later; try make PYTHON=python3.12")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable ".[dev]"
	touch $@
