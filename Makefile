# Each target sets up what it needs in .venv, so a fresh machine needs only Python and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
# The tests call only its resampling, which needs few of its many dependencies.
NNUNET := "nnunetv2==2.8.*" "batchgenerators>=0.25.5,<0.26"

.PHONY: demo test lint soak test-targets test-arm test-windows test-versions rivals bench docs

demo: $(VENV)/has-cli
	$(BIN)/stridewise demo $(if $(IMAGE),"$$IMAGE")

# The tests start many processes, which must not each compile the source where Python may keep no bytecode.
test: lint
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -n auto --dist loadfile

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

soak: $(VENV)/has-dev
	$(BIN)/python tests/differential/soak.py $(MINUTES)

test-targets: $(VENV)/has-dev
	for cpu in x86-64-v2 x86-64-v3; do \
		STRIDEWISE_CPU=$$cpu $(BIN)/python -m pytest -n auto --dist loadfile --ignore tests/gpu || exit; \
	done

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
