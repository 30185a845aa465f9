# Each target sets up what it needs in .venv, so a fresh machine needs only Python and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Most installed modules are never imported, so Python is left to compile, and keep, those that are.
PIP := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
# Files start in their own order. By default those with the fewest tests go last, and one of them is the longest.
PYTEST := $(BIN)/python -m pytest -n auto --dist loadfile --no-loadscope-reorder
# The tests call only its resampling, which needs few of its many dependencies.
NNUNET := "nnunetv2==2.8.*" "batchgenerators>=0.25.5,<0.26"

.PHONY: demo test lint soak test-targets test-arm test-windows test-versions rivals bench docs

demo: $(VENV)/has-cli
	$(BIN)/stridewise demo $(if $(IMAGE),"$$IMAGE")

test: lint
	$(PYTEST)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

soak: $(VENV)/has-dev
	$(PYTEST) -m soak
	$(BIN)/python tests/differential/soak.py $(MINUTES)

test-targets: $(VENV)/has-dev
	for cpu in x86-64-v2 x86-64-v3; do \
		STRIDEWISE_CPU=$$cpu $(PYTEST) --ignore tests/gpu || exit; \
	done
	STRIDEWISE_TUNE=0 PYTHONPATH=tools $(PYTEST) -p emulate_avx512 tests/cpu tests/ops tests/differential

test-arm: $(VENV)/has-dev
	PATH="$(abspath $(BIN)):$$PATH" tools/test-arm.sh

test-windows: $(VENV)/has-dev
	PATH="$(abspath $(BIN)):$$PATH" tools/test-windows.sh

test-versions:
	tools/test-versions.sh

rivals: $(VENV)/has-rivals
	tools/install-rivals.sh "$(abspath $(VENV))"

bench: rivals
	$(BIN)/python benchmarks/report.py

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[$*]"
	$(if $(filter dev,$*),$(PIP) --no-deps $(NNUNET))
	touch $@
