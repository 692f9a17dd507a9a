PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-frameworks test-floors lint bench

demo: .venv/installed
	$(BIN)/tracemine demo

test: lint
	$(BIN)/pytest -q -n auto

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n auto -m slow

# The oldest versions that pyproject.toml allows, and then langfuse's next major version. `test` has the newest.
test-floors: .venv/floors/installed
	.venv/floors/bin/pytest -q -n auto
	PYTHONPATH=$(CURDIR)/.venv/floors/langfuse-4 .venv/floors/bin/pytest -q tests/delivery/test_dataset.py \
		tests/setup/test_doctor.py tests/langfuse_api/test_sdk.py

test-frameworks: .venv/installed-dev .venv/frameworks/installed
	$(BIN)/pytest -q -n auto -m frameworks

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .venv/frameworks/installed
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	$(BIN)/python -m compileall -q tracemine
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# The agents' own environment. tracemine is not in it.
.venv/frameworks/installed: tests/agents/frameworks/requirements.txt tests/agents/frameworks/constraints.txt
	$(PYTHON) -m venv --clear .venv/frameworks
	.venv/frameworks/bin/python -m pip install -q -r $< -c $(word 2,$^)
	touch $@

# Some of these versions have wheels only for Python 3.11 and 3.12.
.venv/floors/installed: pyproject.toml constraints-floors.txt
	$(PYTHON) -m venv --clear .venv/floors
	.venv/floors/bin/python -m pip install -q -c constraints-floors.txt -e '.[parquet]' hypothesis pytest pytest-xdist
	.venv/floors/bin/python -m pip install -q --no-deps --target .venv/floors/langfuse-4 langfuse==4.0.0
	touch $@
