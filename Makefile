PREFIX = /usr/local
-include config.mk
PROFILE = release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
ifeq ($(V),1)
export CARGO_TERM_VERBOSE = true
endif

built = $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))
# The shell leaves the tilde of PREFIX=~/dir alone.
destination = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(patsubst ~/%,$(HOME)/%,$(PREFIX)),$(PREFIX))
test_tree = $(CARGO_TARGET_DIR)/debug/test-tree
bench_results = $(CARGO_TARGET_DIR)/bench

.PHONY: build install asan dist docs demo test conformance bench lint clean help

build: ## Build the library and the tools (PROFILE=dev for a debug build)
	$(CARGO) build --profile $(PROFILE) -p canele-tools -p canele-abi -p canele-fortran

install: build ## Install in PREFIX (/usr/local), under DESTDIR if that is set
	tools/install "$(built)" "$(destination)"

asan: build ## Install in PREFIX a tree whose library and programs AddressSanitizer checks
	CARGO="$(CARGO)" tools/install-asan $(PROFILE) "$(built)" "$(destination)"

dist: build ## Make a tarball, a .deb and a wheel in dist/ (MAINTAINER="Name <address>" signs the .deb)
	@command -v python3 >/dev/null || { echo "make dist needs python3; make install does not" >&2; exit 1; }
	python3 packaging/dist.py "$(built)" dist

docs: ## Write the reference of the Rust API in target/doc
	$(CARGO) doc -p canele --no-deps

demo: ## Run the 3-D stencil: on a GPU if there is one, else on the emulator
	$(CARGO) run --profile $(PROFILE) -p canele-tools -- demo

# The tree comes from the same build as the tests, so that nothing is compiled twice.
test: ## Run every test
	$(CARGO) build --workspace --lib --bins --tests --examples
	tools/install "$(CARGO_TARGET_DIR)/debug" "$(test_tree)"
	CANELE_TEST_TREE="$$(cd "$(test_tree)" && pwd)" $(CARGO) test --workspace --no-fail-fast
	@echo "All passed, but for any that says above that it is skipped: docs/installing.md tells how to get what it needs."

conformance: build ## Run the long suites: other people's tests of MPI, then InfiniBand on two emulated processors (needs root)
	ci/packages
	tools/install "$(built)" "$(built)/tree"
	ci/conformance "$(built)/tree"
	ROCE_CPUS=2 ROCE_TIMEOUT=3600 ci/verbs

bench: ## Compare with other MPIs on a quiet machine, and draw docs/charts (PARTS="shm imb" and ROUNDS=3 to choose)
	$(MAKE) install PROFILE=release DESTDIR= PREFIX="$(bench_results)/tree"
	benches/yardstick/bench.py --ours "$(bench_results)/tree" --results "$(bench_results)" $(ROUNDS:%=--rounds %) $(PARTS)

lint: ## Check formatting and warnings in Rust, C, shell and Python
	ci/lint

clean: ## Remove everything that was built
	$(CARGO) clean

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 13
