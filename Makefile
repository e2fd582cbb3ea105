# Everything is installed into .venv. It takes Python 3.11 or later, Rust and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
ACTIVE := VIRTUAL_ENV="$(CURDIR)/.venv" PATH="$(CURDIR)/$(BIN):$$PATH"

.PHONY: demo test lint bench build

demo: build
	$(BIN)/python examples/demo.py

test: .venv/test.group .venv/oldest build
	$(ACTIVE) cargo test --locked --package rapidrec-core
	$(BIN)/python -m pytest

lint: .venv/lint.group build
	cargo fmt --check
	$(ACTIVE) cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml rapidrec._native

BENCH ?= read
bench: .venv/bench.group build
	$(BIN)/python benches/$(BENCH).py $(ARGS)

build: .venv/build.group
	$(ACTIVE) maturin develop --release --locked

.venv/pip.ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

.venv/%.group: pyproject.toml | .venv/pip.ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# The oldest protobuf that we support, beside the one that TensorFlow brings.
.venv/oldest: | .venv/pip.ready
	$(BIN)/python -m pip install --quiet --no-deps --target $@ protobuf==4.22.0
