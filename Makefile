PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-quick test-lmms-eval lint reference docs

install: .venv/.installed

.venv/.installed: setup.cfg pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" bash recipes/demo.sh

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile

test-quick: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile -m "not slow and not network"

# The harness pins older libraries, so it gets an environment of its own, which takes all else from .venv.
HARNESS := .venv/lmms-eval

$(HARNESS)/.installed: .venv/.installed
	$(BIN)/python -m venv $(HARNESS)
	echo "import site; site.addsitedir('$$(echo $(CURDIR)/.venv/lib/*/site-packages)')" > $$(echo $(HARNESS)/lib/*/site-packages)/main.pth
	$(HARNESS)/bin/python -m pip install --quiet --editable '.[lmms-eval]'
	touch $@

test-lmms-eval: $(HARNESS)/.installed
	$(HARNESS)/bin/python -c "import lmms_eval"
	$(HARNESS)/bin/python -m pytest -q tests/rivcot/integrations/harness

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/python -m recipes.reference

docs: install
	$(BIN)/mkdocs build
