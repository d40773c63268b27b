# Each target installs the tools that it lacks, outside the checkout: see docs/development.md.

ARCH ?= x86_64
FUNCTIONS := ingest sweep merge extract load

SERVICES := python3 tests/services/services.py
WITH_TOOLS := tools="$$($(SERVICES) tools)" && export PATH="$$tools:$$PATH" &&
FILES := git ls-files --cached --others --exclude-standard
COMMAND := $(or $(CARGO_TARGET_DIR),target)/debug/silversmith
SKIPPED := --skip long_run $(if $(SILVERSMITH_TEST_SQLSERVER),,--skip sql_server::)
SKIPPED += $(if $(SILVERSMITH_TEST_SCHEMA_SUITE),,--skip public_suite)

.PHONY: test test-cases test-rust test-lean lint lint-rust lint-scripts bench package package-aws package-azure dist install-test

# FILTER narrows the tests by name.
test:
	cargo build --locked
	cargo test --locked --no-run
	$(SERVICES) run $(MAKE) $(if $(FILTER),test-rust,--keep-going test-cases test-rust)

# These two need the servers' addresses in the environment.
test-cases:
	python3 tests/cases/check.py $(COMMAND)
	python3 tests/cases/scenarios.py $(COMMAND) tests/cases/*.toml
	"$$SILVERSMITH_TEST_TOOLS/python" tests/cases/parquet_readers.py $(COMMAND)
	python3 tests/cases/guides.py $(COMMAND) README.md docs/guides/*.md docs/reference/convert.md docs/reference/init.md docs/reference/new-fields.md

test-rust:
	cargo test --locked --no-fail-fast -- --include-ignored $(SKIPPED) $(FILTER)

# The README's build, which has no cloud and no database server. It takes the place of the full command in target.
test-lean:
	cargo build --locked --package silversmith --no-default-features --features sqlite
	python3 tests/cases/scenarios.py $(COMMAND) tests/cases/lean/*.toml
	python3 tests/cases/guides.py $(COMMAND) README.md

lint: lint-rust lint-scripts

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- --deny warnings
	python3 tests/structure.py

# mypy takes one folder at a time, because scripts in different folders may share a name.
lint-scripts:
	$(WITH_TOOLS) ruff check && ruff format --check
	$(WITH_TOOLS) for folder in $$($(FILES) '*.py' | xargs -n 1 dirname | sort -u); do mypy "$$folder"/*.py || exit; done
	$(WITH_TOOLS) shellcheck .ci/run $$($(FILES) '*.sh')

# ARGS goes to the benchmark.
bench:
	tests/bench/run.sh $(ARGS)

package: package-aws package-azure

# Naming the packages keeps the command line's sign-in features out of the functions.
# cargo-lambda's own optimizations would make a panic abort, which loses the error reply.
package-aws:
	$(WITH_TOOLS) cargo lambda build --locked --profile lambda --disable-optimizations --$(subst _,-,$(ARCH)) \
		--output-format zip --lambda-dir target/functions $(addprefix --package silversmith-,$(FUNCTIONS))
	python3 infra/check_package.py target/functions $(FUNCTIONS)

# cargo-lambda only links for an old glibc here. Flex Consumption has no Arm.
package-azure:
	$(WITH_TOOLS) cargo lambda build --locked --profile lambda --disable-optimizations --x86-64 \
		--lambda-dir target/functions --package silversmith-azure-handler
	python3 infra/azure/package.py target/functions/azure-handler/bootstrap target/functions/azure.zip
	python3 infra/check_package.py target/functions azure

dist:
	functions/local/dist.sh

install-test:
	tests/install.sh
