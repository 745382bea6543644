PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
# The pins hold the oldest JAX that mlpx allows. A later Python resolves the newest.
NEWEST ?= .venv-newest
NEWEST_PYTHON ?= python3.13
BIN := $(VENV)/bin
EXTRAS := tune,slurm,dask,onnx,tensorboard,mlflow,serve,sklearn
TEST_TOOLS := hypothesis onnxruntime pandas pytest pytest-xdist tensorboard

.PHONY: help train test test-quick test-lowest lint wheel bench bench-tables bench-large constraints

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 15

train: $(VENV)/installed ## Install mlpx in .venv and train on MNIST
	$(BIN)/mlpx train model=mnist_mlp optimizer=adam

test: $(VENV)/installed-dev ## Run the tests
	$(BIN)/pytest -q -n 2

test-quick: $(VENV)/installed-dev ## Run the tests that are not marked as slow, in about a minute
	$(BIN)/pytest -q -n 2 -m "not slow"

test-lowest: ## Run the quick tests with the lowest versions that pyproject.toml allows
	rm -rf .venv-lowest && python3.11 -m venv .venv-lowest && .venv-lowest/bin/pip install -q uv
	.venv-lowest/bin/uv pip install -q -p .venv-lowest --resolution lowest-direct -e '.[$(EXTRAS)]'
	.venv-lowest/bin/uv pip install -q -p .venv-lowest $(TEST_TOOLS)
	.venv-lowest/bin/pytest -q -n 2 -m "not slow"

lint: $(VENV)/installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/installed-dev ## Build the wheel into dist/
	rm -rf build dist
	$(BIN)/python -m build --wheel --quiet

bench: $(VENV)/installed-dev $(NEWEST)/installed $(PEERS)/installed ## Time mlpx beside Keras, PyTorch and scikit-learn
	for venv in $(VENV) $(NEWEST); do for name in speed sweeps; do \
		$$venv/bin/python benchmarks/$$name.py --peers $(PEERS)/bin/python || exit; done; done
	$(BIN)/python benchmarks/reading.py
	for name in latency memory stacks diagnostics full_batch listing cluster; do $(BIN)/python benchmarks/$$name.py; done

bench-tables: $(VENV)/installed ## Accuracy beside CatBoost; needs DATA=FOLDER
	$(BIN)/python benchmarks/tables.py $(DATA)

bench-large: $(VENV)/installed ## Ten million rows under a memory cap
	$(BIN)/python benchmarks/large.py

constraints: ## Pin today's versions for development, on the oldest supported Python
	rm -rf .venv-pins && python3.11 -m venv .venv-pins && .venv-pins/bin/pip install -q '.[dev]'
	.venv-pins/bin/pip list --format=freeze --exclude mlpx --exclude pip --exclude setuptools > constraints.txt
	rm -rf .venv-pins

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/installed

$(NEWEST)/installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install -q -e .
	touch $@

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r $<
	touch $@
