# Each target creates the environment that it needs.
PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
BIN := .venv/bin
R_ENV := $(CURDIR)/.r-env
AT_LOWEST := tests/files tests/cli tests/design tests/saving tests/structure/test_clocks.py \
  tests/models/test_ols.py tests/outliers/test_unusual_rows.py tests/report/test_page.py \
  tests/drivers/test_drivers.py::test_drift_alone_makes_no_driver \
  tests/test_r_answers.py tests/test_selectors.py
IN_R = "$(CONDA)" run -p "$(R_ENV)"

.PHONY: demo test test-slow test-lowest lint validate record bench figures

demo: .venv/.runtime
	@$(BIN)/plsformula demo

test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 -m "not slow"

# The rest, which are mostly rates over many simulated tables.
test-slow: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 -m slow

# The tests that lean most on other libraries, with the oldest of those that pyproject.toml allows.
test-lowest: .venv-lowest/.ready
	OPENBLAS_NUM_THREADS=1 .venv-lowest/bin/pytest -q -n auto --maxprocesses 4 $(AT_LOWEST)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: .r-env/.ready
	$(IN_R) python -m pytest -q validation

record: .r-env/.ready
	$(IN_R) python -m validation.record

# R joins the race once `make validate` has built its environment.
ifeq ($(wildcard .r-env/.ready),)
bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.calls
	$(BIN)/python -m benchmarks.waits
else
bench: .r-env/.ready
	$(IN_R) python -m pip install -q -e ".[bench]"
	$(IN_R) python -m benchmarks.speed --r
	$(IN_R) python -m benchmarks.calls
	$(IN_R) python -m benchmarks.waits
endif

figures: .venv/.runtime
	$(BIN)/python docs/figures/draw.py

.venv/.runtime: pyproject.toml
	@echo "Installing into .venv."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.runtime
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@

.venv-lowest/.ready: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python .ci/lowest.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install -q -c .venv-lowest/constraints.txt -e ".[test]"
	@touch $@

.r-env/.ready: validation/environment.yml pyproject.toml
	@test -n "$(CONDA)" || { \
	  echo "The validation needs R, which it gets from conda-forge. Install micromamba, mamba or"; \
	  echo "conda, put it on PATH (or give CONDA=/path/to/it), and run this again."; exit 1; }
	rm -rf .r-env
	"$(CONDA)" env create -q -y -p "$(R_ENV)" -f validation/environment.yml
	$(IN_R) python -m pip install -q -e ".[r]" pytest
	@touch $@
