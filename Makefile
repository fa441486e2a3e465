# A thin layer over CMake. `make help` lists the targets.

JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
export NO_INSTALL ?= 0
SECONDS := 600
PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest -q -rs -n $(JOBS) --dist loadfile
CHECKED := -DSYMTRAIL_TESTS=ON -DSYMTRAIL_WERROR=ON

# $(call build,FOLDER,CMAKE FLAGS)
build = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(2) $(CMAKE_FLAGS) >/dev/null && \
	cmake --build $(1) -j $(JOBS)

.PHONY: all demo check test test-slow test-aarch64 promises lint fuzz bench vsix install deb clean help
.PHONY: build-tests build-asan build-tsan build-fuzz

all: ## build build/symtrail and libsymtrail; it installs nothing
	@scripts/install-packages --check build
	@$(call build,build)

demo: ## build, then run the commands on real programs
	@scripts/install-packages build
	@$(call build,build)
	@scripts/demo

build-tests:
	@$(call build,build,-DSYMTRAIL_TESTS=ON)

# The sanitized builds use clang, so that the tests cover both compilers.
build-asan:
	@$(call build,build/asan,$(CHECKED) -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
		-DCMAKE_C_FLAGS=-O1 -DSYMTRAIL_SANITIZE='address$(comma)undefined')

build-tsan:
	@$(call build,build/tsan,$(CHECKED) -DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=Debug \
		-DCMAKE_C_FLAGS=-O1 -DSYMTRAIL_SANITIZE=thread)

build-fuzz:
	@$(call build,build/fuzz,-DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 \
		-DSYMTRAIL_SANITIZE='address$(comma)undefined$(comma)fuzzer-no-link') --target fuzzer

check: ## build once and run the quick tests
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory build-tests
	cd build && ctest -j $(JOBS) --output-on-failure
	SYMTRAIL_BUILD=build $(PYTEST) -m 'not slow and not unsanitized' --ignore tests/cli/async
	$(PYTEST) tests/cli/project/test_layers.py

test: ## run the tests: optimized, under ASan and UBSan, and the threaded ones under TSan
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory build-tests build-asan build-tsan
	for folder in build build/asan build/tsan; do \
		(cd $$folder && ctest -j $(JOBS) --output-on-failure) || exit; done
	SYMTRAIL_BUILD=build $(PYTEST) -m 'not slow'
	SYMTRAIL_BUILD=build/asan $(PYTEST) -m 'not slow and not unsanitized'
	SYMTRAIL_BUILD=build/tsan $(PYTEST) -m 'threaded and not slow'

test-slow: ## run the tests that need QEMU, a browser or other large tools
	@scripts/install-packages build test slow
	@$(MAKE) --no-print-directory build-tests
	SYMTRAIL_BUILD=build $(PYTEST) -m slow

test-aarch64: ## run the tests of the core on an AArch64 build, under qemu-user
	@scripts/install-packages build test slow
	@$(call build,build/aarch64,$(CHECKED) --toolchain cmake/AArch64.cmake -DSYMTRAIL_BPF=OFF \
		-DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O2)
	cd build/aarch64 && ctest -j $(JOBS) --output-on-failure
	scripts/test-aarch64 $(PYTEST) -m 'not slow and not unsanitized'

promises: ## add new functions, flags, JSON keys and format versions to tests/promises
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory build-tests
	SYMTRAIL_RECORD=1 $(PYTHON) -m pytest -q tests/cli/project/test_promised_*.py

lint: ## run the formatters, linters and type checker
	@scripts/install-packages build test lint
	@$(MAKE) --no-print-directory build-tests
	scripts/lint

fuzz: ## fuzz each parser for SECONDS, which may be "brief"; TARGETS picks some
	@scripts/install-packages build test
	@test -d build/seeds || SYMTRAIL_SEEDS=1 $(MAKE) --no-print-directory test test-slow
	@$(MAKE) --no-print-directory build-tests build-fuzz
	JOBS=$(JOBS) $(PYTHON) -u -m fuzz.run $(SECONDS) $(TARGETS)

vsix: ## package the VS Code extension as build/symtrail.vsix
	@scripts/vscode-extension package

bench: ## measure against the peers and rewrite docs/performance.md; SUITES picks some
	@scripts/install-packages build test bench
	@$(MAKE) --no-print-directory build-tests
	$(PYTHON) -m bench.run $(SUITES)

install: all ## install under /usr/local, or DESTDIR
	cmake --install build

deb: ## package what `make install` installs as build/symtrail_VERSION_ARCH.deb
	@scripts/install-packages build deb
	@$(call build,build)
	cd build && cpack

clean: ## remove all that was built
	rm -rf build

help: ## show this list
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile
	@echo "  Targets that need more packages say so, and ask on a terminal. NO_INSTALL=1 forbids it."

comma := ,
