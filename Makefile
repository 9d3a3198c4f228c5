PYTHON ?= python3
BIN := .venv/bin
# Programs that scripts/need took from conda-forge.
export PATH := $(CURDIR)/.cache/tools/bin:$(PATH)

# The tests start hundreds of processes. Each would compile the source anew, and spin idle threads of linear algebra.
test chaos bench: export PYTHONDONTWRITEBYTECODE :=
test chaos: export OPENBLAS_NUM_THREADS := 1

.PHONY: help install run test lint bench chaos up kafka lock rules servers

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' Makefile

install: .venv/.installed ## Set up .venv

run: .venv/.installed ## Run the demo; ARGS="--port 8001" passes flags
	@scripts/need redis-server
	@exec $(BIN)/betastream demo $(ARGS)

test: lint servers ## Lint, check types and run the tests; ARGS goes to pytest
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.developing ## Only lint, and check the import layers and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: servers .cache/contenders/.built ## Compare with other stream engines; ARGS names other benchmarks
	$(BIN)/python -m tests.benchmarks $(ARGS)

chaos: servers ## Run every fault test, with the random run; about half an hour
	$(BIN)/pytest -m "chaos or not chaos" -s tests/faults $(ARGS)

up: deploy/.env ## Start the whole stack with Docker Compose; ARGS="--profile simulator" adds traffic
	docker compose -f deploy/compose.yaml $(ARGS) up --build --detach
	@echo "Page http://127.0.0.1:8000, Grafana http://127.0.0.1:3000 (user admin). The token and passwords are in $<."

deploy/.env:
	@umask 077; for name in TOKEN REDIS_PASSWORD GRAFANA_PASSWORD; do \
		echo "$$name=$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"; done > $@

kafka: .venv/.developing .cache/kafka/.resolved ## Run Apache Kafka on 127.0.0.1:9092, with the topic ad-events
	@exec $(BIN)/python -m tests.servers.kafka

lock: .venv/.developing ## Pin the dependencies anew
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev -o requirements.lock

rules: ## Copy the alert rules into the PrometheusRule for Kubernetes
	scripts/prometheus-rule > deploy/kubernetes/scraping/rules.yaml

servers: .venv/.developing .cache/kafka/.resolved
	@scripts/need redis-server promtool amtool chromium openssl curl kustomize docker-compose

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock -e .
	@touch $@

.venv/.developing: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock uv
	$(BIN)/uv pip install -q --tls-ca-store system --python .venv -c requirements.lock -e '.[dev]'
	@touch $@ .venv/.installed

.cache/contenders/.built: tests/benchmarks/contenders/pom.xml $(wildcard tests/benchmarks/contenders/*.java)
	@scripts/need java mvn
	rm -rf $(@D)
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)/jars"
	javac -proc:none -cp "$(@D)/jars/*" -d $(@D)/classes $(<D)/*.java
	@touch $@

.cache/kafka/.resolved: tests/servers/pom.xml
	@scripts/need java mvn
	rm -rf $(@D)
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)"
	@touch $@
