PREFIX = /usr/local
PROFILE = release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR

built = $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))
# The shell leaves the tilde of PREFIX=~/dir alone.
destination = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(patsubst ~/%,$(HOME)/%,$(PREFIX)),$(PREFIX))
test_tree = $(CARGO_TARGET_DIR)/debug/test-tree

.PHONY: build install demo test conformance lint clean help

build: ## Build the library and the tools (PROFILE=dev for a debug build)
	$(CARGO) build --profile $(PROFILE) -p canele-tools -p canele-abi

install: build ## Install in PREFIX (/usr/local), under DESTDIR if that is set
	tools/install "$(built)" "$(destination)"

demo: ## Run the 3-D stencil: on a GPU if there is one, else on the emulator
	$(CARGO) run --profile $(PROFILE) -p canele-tools -- demo

# The tree comes from the same build as the tests, so that nothing is compiled twice.
test: ## Run every test
	$(CARGO) build --workspace --lib --bins --tests --examples
	tools/install "$(CARGO_TARGET_DIR)/debug" "$(test_tree)"
	CANELE_TEST_TREE="$$(cd "$(test_tree)" && pwd)" $(CARGO) test --workspace --no-fail-fast

conformance: ## Run the long suites: every InfiniBand protocol, in an emulated guest (needs root)
	ROCE_TIMEOUT=3600 ci/verbs

lint: ## Check formatting and warnings in Rust, C, shell and Python
	ci/lint

clean: ## Remove everything that was built
	$(CARGO) clean

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 13
