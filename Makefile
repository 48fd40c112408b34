PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test lint

demo: .venv/installed
	$(BIN)/auditkit demo

docs: .venv/installed
	$(BIN)/python docs/make_api.py

# One thread for each test process, as they already fill the cores.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e .
	touch $@

# torchattacks is the tests' oracle. It goes in without its pins, which would downgrade requests.
.venv/installed-dev: .venv/installed
	$(BIN)/pip install -e ".[dev]"
	$(BIN)/pip install --no-deps torchattacks
	touch $@
