# Each target sets up whatever it needs. PYTHON must be 3.11 to 3.14.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench results setup

demo: setup
	$(BIN)/python src/main.py --config=sd_cql_e2e --env-config=sc2_offline with \
		task_set=marine-single budget=cpu t_max=2000 test_interval=1000 seed=1 engine=builtin

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=typecheck $(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m benchmarks.speed

# Rebuilds the tables under the marker in docs/results.md from the committed rows.
results: setup
	sed '/^<!-- make results/q' docs/results.md > docs/.results.draft
	$(BIN)/python src/main.py report benchmarks/study/runs.jsonl --paper --format markdown \
		>> docs/.results.draft
	mv docs/.results.draft docs/results.md

setup: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and \
		'sd-cql needs Python 3.11 to 3.14; name one, as in make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-build-isolation -e .
	touch $@
