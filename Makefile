PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-lowest lint bench protos reference setup redis

demo: setup
	$(BIN)/forkpoint demo

# Several tests run at once, so a library's own threads would only spin against each other.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3

test-lowest: setup
	$(PYTHON) -m venv $(VENV)/lowest
	sed -n '/^dependencies/,/^]/s/ *"\([a-z0-9_-]*\).*>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(VENV)/lowest.txt
	$(VENV)/lowest/bin/pip install --quiet --constraint $(VENV)/lowest.txt --editable '.[dev]'
	PATH="$$PATH:$(abspath $(BIN))" $(VENV)/lowest/bin/pytest -n 3

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(PYTHON) -m venv --upgrade-deps $(VENV)/mlserver && $(VENV)/mlserver/bin/pip install --quiet mlserver==1.7.0 numba
	$(BIN)/python benchmarks/run.py --write docs/performance.md

protos: $(VENV)/installed
	$(BIN)/python scripts/generate_stubs.py protos

reference: $(VENV)/installed
	$(BIN)/python scripts/generate_reference.py > docs/commands.md

setup: $(VENV)/installed redis

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Forkpoint needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q core protos registry pipelines services cli
	touch $@

redis: $(VENV)/installed
	@sh scripts/get-redis.sh $(VENV)
