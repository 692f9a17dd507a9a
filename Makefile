PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-frameworks test-sdks lint bench

demo: .venv/installed
	$(BIN)/tracemine demo

test: lint
	$(BIN)/pytest -q -n auto

# The oldest langfuse package that is allowed, and the first of the next major version. `test` has the newest.
test-sdks: .venv/installed-dev
	for version in 3.10.0 4.0.0; do \
		$(BIN)/python -m pip install -q --upgrade --target .venv/langfuse-$$version langfuse==$$version && \
		PYTHONPATH=$(CURDIR)/.venv/langfuse-$$version $(BIN)/pytest -q tests/delivery/test_dataset.py \
			tests/setup/test_doctor.py tests/langfuse_api/test_sdk.py || exit; \
	done

test-frameworks: .venv/installed-dev .venv/frameworks/installed
	$(BIN)/pytest -q -n auto -m frameworks

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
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
