# Tools are pinned here, outside go.mod, and built into .bin on first use.
BIN := $(CURDIR)/.bin
LINT_VERSION := v2.15.0
BUF_VERSION := v1.75.0
LINT := $(BIN)/golangci-lint-$(LINT_VERSION)
BUF := $(BIN)/buf-$(BUF_VERSION)
PYTHON := $(BIN)/python/bin/python
BENCH_PYTHON := $(BIN)/python-bench/bin/python
PYTHON_FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.py'))
PYPROJECT := .ci/python/pyproject.toml
MAVEN := mvn -B -q -f ingest/flink/pom.xml
FLINK_JAR ?= ingest/flink/target/winnow-flink.jar

# The race detector needs cgo, and so a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# Packages and flags for go test, as in: make integration ARGS='-v ./store/scylla'
ARGS ?= ./...

# The integration tests of the clients of servers have the race detector. The others run
# whole programs or long workloads, which it would slow and learn little from.
INTEGRATION := go test -tags integration -run '^TestIntegration' -count 1 -timeout 20m -p 2
CLIENTS := ./dedupclient ./examples/integration ./ingest/kafka ./stages/kserve ./stages/search ./store/redis ./store/scylla
WORKLOADS = $(filter-out $(CLIENTS),$(sort $(patsubst %/,%,$(dir $(shell grep -rl --include '*_test.go' '^func TestIntegration' .)))))

.DEFAULT_GOAL := test
.PHONY: build test integration flink lint lint-python lint-java bench bench-trees bench-vectors generate

build: ## .bin/winnow, with ScyllaDB's fork of the driver
	GOWORK=$(CURDIR)/scylladb.work CGO_ENABLED=0 go build -o $(BIN)/winnow ./cmd/winnow

test: ## Unit and end-to-end tests; needs only Go
	go test $(RACE) $(value ARGS)

integration: $(FLINK_JAR) ## Tests on real servers and public data; see docs/internals/testing.md
ifeq ($(origin ARGS),file)
	$(INTEGRATION) $(RACE) $(CLIENTS)
	CGO_ENABLED=0 $(INTEGRATION) $(WORKLOADS)
else
	$(INTEGRATION) $(RACE) $(value ARGS)
endif

flink: $(FLINK_JAR) ## The Flink job, with its unit tests; needs Java 17 and Maven

ingest/flink/target/winnow-flink.jar: $(shell find ingest/flink/pom.xml ingest/flink/src ingest/flink/testdata proto/winnow/v1/ingest.proto)
	$(MAVEN) package

# The linter caches findings by content but names them by absolute path. A cache shared with a
# checkout that has since been removed makes it report on generated files, so each has its own.
lint: lint-python lint-java $(LINT) $(BUF)
	go vet -tags integration ./...
	GOLANGCI_LINT_CACHE=$(BIN)/lint-cache $(LINT) run --allow-serial-runners
	cd proto && $(BUF) lint && $(BUF) format --diff --exit-code
	go mod tidy -diff

# mypy takes a folder at a time, since scripts in different folders may share a name.
lint-python: $(PYTHON)
	$(PYTHON) -m ruff check --config $(PYPROJECT) --no-cache $(PYTHON_FILES)
	$(PYTHON) -m ruff format --config $(PYPROJECT) --no-cache --diff $(PYTHON_FILES)
	for dir in $(sort $(dir $(PYTHON_FILES))); do \
		$(PYTHON) -m mypy --config-file $(PYPROJECT) --cache-dir $(BIN)/mypy $$dir*.py || exit; \
	done

lint-java:
	$(MAVEN) test-compile checkstyle:check

bench: bench-trees bench-vectors ## The figures in docs/performance.md; needs the servers of make integration
	WINNOW_TEST_PYTHON=$(BENCH_PYTHON) go test -tags integration -run '^$$' -bench . -benchmem -timeout 0 -p 1 $(value ARGS)

bench-trees: $(BENCH_PYTHON) ## winnow score beside LightGBM, lleaves and TL2cgen; needs gcc
	go build -o $(BIN)/winnow ./cmd/winnow
	$(BENCH_PYTHON) stages/trees/testdata/compare.py $(BIN)/winnow $(BIN)/bench-trees

bench-vectors: $(BENCH_PYTHON) ## The search for nearest items beside faiss
	go build -o $(BIN)/measure-vectors ./stages/internal/ann/testdata/measure
	$(BENCH_PYTHON) stages/internal/ann/testdata/compare.py $(BIN)/measure-vectors $(BIN)/bench-vectors

generate: $(BUF)
	GOBIN=$(BIN) go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN=$(BIN) go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	cd proto && PATH="$(BIN):$$PATH" $(BUF) generate
	go generate ./stages/trees/internal/forest ./stages/internal/ann

# The interpreter is a link, whose age make cannot tell, so a stamp stands for the install.
$(BIN)/python/bin/python: $(BIN)/python/installed ;
$(BIN)/python/installed: .ci/python/requirements.txt .ci/python/xgboost2.txt
	.ci/python/install $(@D)
	touch $@

$(BIN)/python-bench/bin/python: $(BIN)/python-bench/installed ;
$(BIN)/python-bench/installed: .ci/python/bench.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@

$(LINT):
	GOBIN=$(BIN) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	cp $(BIN)/golangci-lint $@

$(BUF):
	GOBIN=$(BIN) go install github.com/bufbuild/buf/cmd/buf@$(BUF_VERSION)
	cp $(BIN)/buf $@
