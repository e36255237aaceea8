PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
INSTALLED := .venv/.installed

export DO_NOT_TRACK := 1
export DVC_NO_ANALYTICS := 1
# Many containers set it, and then every stage and test process compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run flow serve ui test test-slow lint setup lock doctor-pack

run: setup
	@$(BIN)/metasense check
	PATH="$(CURDIR)/$(BIN):$$PATH" METASENSE_QUIET_SUMMARY=1 $(BIN)/dvc repro
	@$(BIN)/metasense summary

flow: setup
	$(BIN)/python flows/reproduce.py

serve: setup
	$(BIN)/metasense serve

ui: $(INSTALLED)
	$(BIN)/metasense ui

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: $(INSTALLED)
	@$(BIN)/metasense setup

doctor-pack: $(INSTALLED)
	$(BIN)/python doctor_pack/build.py dist/metasense-doctor.tar.xz

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml --output-file requirements.txt

# Bytecode is compiled now, because every stage is a new process that imports it.
$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.txt
	$(BIN)/uv pip install --quiet --python .venv --no-deps --editable .
	@touch $@

# Debian ships Python without ensurepip, so the system's pip is the second choice.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("metasense needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv --without-pip .venv
	@if $(BIN)/python -m ensurepip >/dev/null 2>&1; then $(BIN)/python -m pip install --quiet uv; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then $(PYTHON) -m pip --python $(BIN)/python install --quiet uv; \
	elif command -v uv >/dev/null; then uv pip install --quiet --python .venv uv; \
	else echo "$(PYTHON) has neither ensurepip nor pip. Install pip or uv, or name another Python in PYTHON." >&2; exit 1; fi
