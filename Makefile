PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
BASE_READY := .venv/installed-base
READY := .venv/installed
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint gpu

demo: $(BASE_READY)
	$(BIN)/textlathe demo

# One process for each core. MKL_NUM_THREADS limits only torch, whose threads would compete for the
# cores, so textlathe's own thread pools are still tested.
test: $(READY)
	MKL_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist worksteal

# On a machine with an NVIDIA GPU: make gpu DATA=DATA_DIR. See docs/benchmarks.md.
gpu: $(READY)
	@test -d "$(DATA)" || { echo "Set DATA to the directory of the benchmark data."; exit 2; }
	$(BIN)/python -c "from textlathe.runtime.device import choose_device; print(choose_device('cuda'))"
	$(BIN)/pytest
	$(BIN)/pytest --cuda-dtype float16
	$(BIN)/python benchmarks/language_models.py "$(DATA)" gpt1-chain
	$(BIN)/python benchmarks/reference_systems.py "$(DATA)"
	$(BIN)/python benchmarks/gpu_step.py "$(DATA)"
	$(BIN)/python benchmarks/classification.py "$(DATA)" gpu-banking77 gpu-20newsgroups gpu-snli
	$(BIN)/python benchmarks/language_models.py "$(DATA)" gpu-bits-linuxdoc
	$(BIN)/python benchmarks/gpu_inference.py "$(DATA)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# pip compiles bytecode on one core, and also for the libraries' own tests.
$(BASE_READY): pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(PIP_INSTALL) --no-compile --editable .
	$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib src
	touch $@

$(READY): pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(PIP_INSTALL) --editable ".[dev]"
	touch $@
