# SPDX-License-Identifier: MIT
PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= scan interfaces aes ecc cells watch report bear trevisor

.PHONY: matrix test test-exhaustive lint bench reliability reference setup test-setup packages

matrix: setup
	@$(BIN)/keytrace run $(ARGS)

# The build comes first, so that its progress shows and no test waits on it.
test: test-setup lint
	$(BIN)/keytrace build
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

test-exhaustive: test-setup
	$(BIN)/pytest -n auto --dist worksteal -m exhaustive $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# A missed goal fails the target, but only once every benchmark has printed.
bench: test-setup
	@status=0; for name in $(BENCHMARKS); do \
		printf '\n== %s\n' $$name; $(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

reliability: test-setup
	$(BIN)/python -m benchmarks.reliability $(ARGS)

reference: test-setup
	sh scripts/make-reference.sh

setup: .venv/installed

test-setup: setup
	@sh scripts/install-packages.sh tests/tools.txt

packages:
	@sh scripts/install-packages.sh harness/build/tools.txt

.venv/installed: pyproject.toml constraints.txt | packages
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
