# Every target does its own set-up, in .venv. It needs Python 3.11 or later and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard fastlin/_kernels/*.pyx fastlin/_kernels/*.pxd fastlin/_kernels/*.h)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint bench bench-quick compare wheel test-wheel sanitize clean
.PRECIOUS: .venv/with-%

demo: .venv/built
ifdef DATA
	@mkdir -p build
	$(BIN)/fastlin train "$(DATA)" build/demo.fastlin
else
	$(BIN)/python benchmarks/demo.py
endif

# The second run repeats what depends on the instruction set, on the other kernels.
test: .venv/with-test
	$(BIN)/python -m pytest -q -n auto --doctest-modules fastlin tests
	FASTLIN_SIMD=baseline $(BIN)/python -m pytest -q -n auto tests/test_kernels.py tests/test_certificates.py tests/test_sgd.py

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint fastlin/_kernels/*.pyx fastlin/_kernels/*.pxd
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml $(subst /,.,$(basename $(wildcard fastlin/_kernels/*.pyi)))

bench: .venv/with-bench
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr

bench-quick: .venv/with-bench
	$(BIN)/asv machine --yes
	FASTLIN_BENCH_SMALL=1 $(BIN)/asv run --python=same --quick --dry-run --show-stderr

compare: .venv/with-bench
	$(BIN)/python -m benchmarks.compare.peers $(if $(DATA),--file "$(DATA)")

wheel: .venv/with-wheel
	ci/build_wheel.sh

test-wheel: wheel
	ci/test_wheel.sh

sanitize: .venv/with-test .venv/with-sanitize
	ci/sanitize.sh

clean:
	rm -rf .venv .asv build dist fastlin.egg-info
	find fastlin -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An editable install compiles in place, so the source folder is the installed package.
.venv/built: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# An extra's packages are installed by name, since installing fastlin[extra] would compile again.
.venv/with-test .venv/with-lint .venv/with-bench: .venv/built
.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python ci/requirements.py $* > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	@touch $@
