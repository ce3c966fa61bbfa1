# Every target installs what it needs into .venv. Only Python 3.11 or later is required.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode --python $(BIN)/python

# One more than the cores, since many tests wait for a timeout or a server.
WORKERS ?= 3
# Without cached bytecode, each worker compiles the package and rewrites every test's assertions again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint surface test-slow test-command soak test-live bench install pins

demo: .venv/.demo
	$(BIN)/bqkeep demo

test: .venv/.dev
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup -m "not slow" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

surface: .venv/.dev
	$(BIN)/python -m tests.surface

test-slow: .venv/.dev
	$(BIN)/pytest -m slow $(ARGS)

ENGINE ?= local
test-command: .venv/.dev
	BQKEEP_TEST_ENGINE=$(ENGINE) $(BIN)/pytest -m by_command tests/export tests/cli $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.histories $(ARGS)

test-live: .venv/.dev
	$(BIN)/pytest -m live tests/live $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

install: .venv/.dev

# Pins what pyproject.toml and requirements-dev.in ask for. ARGS=--upgrade moves to newer versions.
PIN := $(BIN)/python -m uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins: .venv/.uv
	$(PIN) pyproject.toml --extra demo --extra notify -o requirements.txt $(ARGS)
	$(PIN) pyproject.toml requirements-dev.in --extra demo --extra mcp --extra notify -c requirements.txt -o requirements-dev.txt $(ARGS)

.venv/.uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt uv
	@touch $@

.venv/.demo: requirements.txt pyproject.toml | .venv/.uv
	$(INSTALL) -r requirements.txt -e '.[demo]'
	@touch $@

.venv/.dev: requirements-dev.txt pyproject.toml | .venv/.uv
	$(INSTALL) -r requirements-dev.txt -e '.[demo,mcp,notify]'
	@touch $@
