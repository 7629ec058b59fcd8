# Each target sets up whatever it needs. PYTHON must be 3.11 to 3.14.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint docs settings bench results setup

demo: setup
	$(BIN)/python src/main.py --config=world_model --env-config=sc2_offline with \
		task_set=marine-single model_rounds=16 t_max=800 test_nepisode=128 seed=1 engine=builtin

test: lint docs
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=typecheck $(BIN)/lint-imports --no-cache

# The manual as a site. A broken link fails the build.
docs: setup
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

settings: setup
	$(BIN)/python -m tools.settings_page

bench: setup
	$(BIN)/python -m benchmarks.speed

# The tables and the picture of results, from the committed rows.
results: setup
	$(BIN)/python -m benchmarks.study pages

setup: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and \
		'sd-cql needs Python 3.11 to 3.14; name one, as in make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --disable-pip-version-check -r requirements.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-build-isolation -e .
	touch $@
