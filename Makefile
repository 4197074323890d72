PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint driver
.NOTPARALLEL:

demo: $(VENV)/has-plot driver
	$(BIN)/python docs/examples/rivers.py demo.png

test: $(VENV)/has-test driver
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each step adds a driver only if no device works after the one before it.
WORKS := CASTWISE_DEVICE= $(BIN)/castwise devices >/dev/null 2>&1
driver: $(VENV)/has-plot
	@$(WORKS) || [ "$$(uname -sm)" != "Linux x86_64" ] || { \
	    echo "No OpenCL device works. Installing Intel's CPU runtime (0.8 GB) into $(VENV)."; \
	    $(INSTALL) -e '.[cpu]' || true; }
	@$(WORKS) || ! command -v apt-get >/dev/null || { \
	    echo "No OpenCL device works. Installing PoCL with apt-get."; \
	    $(SUDO) apt-get update -qq; \
	    $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq pocl-opencl-icd; }
	@$(BIN)/castwise devices

# Installs the package with one of its extras.
$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) -e '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
	    "castwise needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
