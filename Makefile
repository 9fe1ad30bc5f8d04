# Needs only Python 3.11+ and make. Each target sets up what it needs in .venv.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --compile-bytecode --editable
PACKAGES := fraudstream producer consumer trainer dashboard console

.PHONY: demo demo-model install test lint docs chaos bench bench-cards bench-release reproduce constraints kafka-jars

# make demo [DATA=creditcard.csv] [ARGS="--seconds 10"]
demo: .venv/.has-demo
	@$(BIN)/fraudstream demo $(if $(DATA),"$(patsubst ~/%,$(HOME)/%,$(DATA))") $(ARGS)

# Trains the small model that the demo ships. The rows must match CARD_ROWS in demo/scenario.py.
demo-model: install
	$(BIN)/fraudstream data generate --cards --rows 80000 --out .venv/synthetic.parquet
	$(BIN)/fraudstream train .venv/synthetic.parquet --label fraud --time paid_at --amount amount \
		--id payment --entity card --entity merchant --drop device --train-from 2025-01-31 \
		--test-fraction 0.33 --policy f1 --out console/fraudstream_console/demo/synthetic-cards.onnx

install: .venv/.has-everything

# make test [ARGS="-k broker"]
# Files run in the order of their folders, so that the long chaos tests start first and a folder's
# servers start only once. By default, xdist would leave the files with the fewest tests for last.
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder \
		--doctest-modules tests $(PACKAGES) $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the option tables in docs/reference/commands.md
docs: install
	$(BIN)/python docs/option_tables.py

# make chaos [DATA=creditcard.csv] [ARGS="--seed 1"]
chaos: install
	$(BIN)/python -m tests.chaos $(if $(DATA),--data "$(DATA)") $(ARGS)

# make bench [DATA=creditcard.csv] [HANDBOOK=handbook.parquet] [ARGS="--help"]
# A full run rewrites the figures in docs/reference/performance.md
bench: install
	$(BIN)/python -m benchmarks "$(or $(DATA),creditcard.csv)" \
		--handbook "$(or $(HANDBOOK),handbook.parquet)" $(ARGS)

# make bench-cards [ARGS="--rows 100000"]: a million synthetic cards, or so many
bench-cards: install
	$(BIN)/python -m benchmarks --measures cards $(ARGS)

# make bench-release [SPARKOV=sparkov.parquet]: a scorer with history against version 0.1.0
bench-release: install
	$(BIN)/python -m benchmarks "$(or $(SPARKOV),sparkov.parquet)" --measures release $(ARGS)

# make reproduce [DATA=creditcard.csv] [HANDBOOK=handbook.parquet] [SPARKOV=sparkov.parquet]
# rewrites the tables in README.md and docs/reference/models.md
reproduce: install
	$(BIN)/python -m benchmarks.reproduce.accuracy --ulb "$(or $(DATA),creditcard.csv)" \
		--handbook "$(or $(HANDBOOK),handbook.parquet)" --sparkov "$(or $(SPARKOV),sparkov.parquet)"
	$(BIN)/python -m benchmarks.reproduce "$(or $(DATA),creditcard.csv)"

# Pins what pyproject.toml asks for, keeping present pins. ARGS=--upgrade moves them to the newest.
# h5py is left to TensorFlow, whose wheels for different Pythons ask for different versions of it.
constraints: $(BIN)/uv
	echo uv | $(BIN)/uv pip compile pyproject.toml - --all-extras --universal --python-version 3.11 \
		--no-emit-package h5py --no-annotate --custom-compile-command "make constraints" \
		--quiet -o constraints.txt $(ARGS)

# Pins Kafka and its dependencies in jars.txt, at the versions named in pin_jars.py. Needs Maven.
kafka-jars:
	$(PYTHON) -I console/fraudstream_console/broker/pin_jars.py

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: make PYTHON=/path/to/python3")'
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv >&2

.venv/.has-demo: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) '.[broker,dashboard]'
	@touch $@

.venv/.has-everything: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) . --all-extras --requirement pyproject.toml
	@$(BIN)/python -m compileall -q $(PACKAGES)
	@touch $@ .venv/.has-demo
