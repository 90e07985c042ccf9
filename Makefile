PYTHON ?= python3
BIN := .venv/bin
PROVIDER := tests/running/provider

.PHONY: run test quick-test lint

# Opens the demo. For a real cluster: make run ARGS="--context NAME"
ARGS ?= --demo
run: .venv/installed
	$(BIN)/queuesight serve --open $(ARGS)

# On SQLite, or on Postgres if DATABASE_URL is set. With REDIS_URL too, Celery is tested.
# Four at a time even on two cores, since the tests of faults mostly wait. tests/conftest.py sets their order.
test: .venv/installed-dev $(if $(shell command -v npm),$(PROVIDER)/node_modules)
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

# Without the tests that are marked slow.
quick-test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist loadfile -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing Queuesight into .venv; this takes about a minute."
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# An identity provider for the single sign-on test, which is skipped without Node.js.
$(PROVIDER)/node_modules: $(PROVIDER)/package.json
	npm install --prefix $(PROVIDER) --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
