# Everything is installed into .venv. It takes Python 3.10 or later, Rust and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
ACTIVE := VIRTUAL_ENV="$(CURDIR)/.venv" PATH="$(CURDIR)/$(BIN):$$PATH"

.PHONY: demo test test-quick lint docs bench build dev profiling servers dist test-arm

demo: build
	$(BIN)/python examples/demo.py

test: .venv/test.group .venv/oldest build
	$(ACTIVE) cargo test --locked --package rapidrec-core
	tests/loopback $(BIN)/python -m pytest

test-quick: .venv/quick.group dev
	tests/loopback $(BIN)/python -m pytest --quick $(ARGS)

# Nothing is linked, so the fuzz targets need no libFuzzer, which would take a C++ compiler.
lint: .venv/lint.group dev
	cargo fmt --check
	cargo fmt --check --manifest-path rust/fuzz/Cargo.toml
	$(ACTIVE) cargo clippy --locked --workspace --all-targets -- -D warnings
	CUSTOM_LIBFUZZER_PATH=./libunused.a cargo clippy --locked --manifest-path rust/fuzz/Cargo.toml --target-dir target -- -D warnings
	$(ACTIVE) RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --package rapidrec-core
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml rapidrec._native

docs: .venv/lint.group dev
	KERAS_BACKEND=torch $(BIN)/python docs/reference.py site

BENCH ?= read
bench: .venv/bench.group build $(if $(filter rivals images,$(BENCH)),.venv/rivals)
	tests/loopback $(BIN)/python benches/$(BENCH).py $(ARGS)

build: .venv/build.group
	$(ACTIVE) maturin develop --release --locked

# Incremental and lightly optimised, with overflow checks.
dev: .venv/build.group
	$(ACTIVE) maturin develop --locked

# As fast as `build`, with the symbols that perf needs.
profiling: .venv/build.group
	$(ACTIVE) RUSTFLAGS="-C force-frame-pointers=yes" maturin develop --profile profiling --locked

test-arm:
	.ci/test-arm

dist: .venv/dist.group
	rm -rf dist
	$(ACTIVE) .ci/build-wheel
	$(ACTIVE) .ci/build-wheel python3.14t
	$(ACTIVE) maturin sdist --out dist

# Apart, because they would hold back the versions of what the tests use.
.venv/rivals: | .venv/pip.ready
	$(BIN)/python -m pip install --quiet --no-deps --target $@ tfx-bsl tensorflow-metadata googleapis-common-protos
	$(BIN)/python -m pip install --quiet --target $@ nvidia-dali-cuda120

# For the tests of object stores, shared mounts and Spark, and the check of the workflow. It takes micromamba.
servers: .venv/servers/lib/libfuse.so.2

.venv/servers/lib/libfuse.so.2: | .venv/pip.ready
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/servers" --channel conda-forge \
		seaweedfs actionlint "libfuse=2.9" $(if $(shell command -v java),,openjdk=17)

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
