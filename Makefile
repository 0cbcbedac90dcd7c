# Needs Python 3.11 or later and Rust. Everything else is installed into .venv.
PYTHON ?= python3
# PROFILE=quick rebuilds in seconds, and is fast enough for everything but benchmarks.
PROFILE ?= release

export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
export PYO3_PYTHON := $(VIRTUAL_ENV)/bin/python
BIN := .venv/bin

.PHONY: build demo test docs lint format bench wheel

build: .venv/.dev
	$(BIN)/maturin develop --profile $(PROFILE)

demo: build
	$(BIN)/python examples/demo.py

test: build
	cargo test --profile quick -p fastlogit --features internals
	$(BIN)/pytest

# The manual, as a site in ./site. Its examples are run, and their output is shown.
docs: build
	$(BIN)/mkdocs build

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml fastlogit._core
	cargo fmt --check
	cargo clippy --profile quick --workspace --all-targets -- -D warnings
	cargo clippy --profile quick -p fastlogit --examples -- -D warnings

format: .venv/.dev
	$(BIN)/ruff check --fix --exit-zero --quiet
	$(BIN)/ruff format
	cargo fmt

# ONLY=dense runs the benchmarks whose names contain "dense".
bench: build .venv/.bench
	$(BIN)/python benches/run.py $(if $(ONLY),-k "$(ONLY)")

wheel: .venv/.dev
	$(BIN)/maturin build --release --out dist

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
