PREFIX ?= /usr/local
VERSION ?= $(shell cat VERSION)
COMMIT ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null)

# go-nvml's header marks much of itself as deprecated.
export CGO_CFLAGS ?= -O2 -Wno-deprecated-declarations
export CGO_ENABLED = 1
TAGS = urfave_cli_no_docs
# NVML's symbols must be bound at first use: a machine may lack any or all.
LINK = -s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT) -extldflags=-Wl,-z,lazy
OUT ?= bin/gpurun
GO_TEST = go test -trimpath -count=1 -timeout 1h

# Property tests draw the same cases each time. 0 draws new ones.
export RAPID_SEED ?= 1

SOAK_JOBS ?= 7000
SOAK_SEED ?= 1

# Where test-recipes installs the programs that it runs.
RECIPE_TOOLS ?= bin/recipes

.PHONY: build sim demo test cover test-slurm test-containers test-recipes soak bench lint clean

build:
	@go build -trimpath -tags $(TAGS) -ldflags '$(LINK)' -o $(OUT) ./cmd/gpurun

sim:
	@$(MAKE) -s -C testdata/sim

demo: build sim
	@bash testdata/demo.sh

# The tests mostly wait on processes, so two run on each core. More would starve the product's own timers.
PARALLEL ?= $(shell cores=$$(nproc); echo $$((cores < 4 ? 2 * cores : 8)))

test:
	$(GO_TEST) -race -tags $(TAGS) -parallel $(PARALLEL) ./...

# bin/cover.out is for `go tool cover -html`.
cover:
	@mkdir -p bin
	go run ./test/cover bin/cover.out $(GO_TEST) -vet=off -tags $(TAGS) -parallel $(PARALLEL) ./...

test-slurm:
	$(GO_TEST) -tags $(TAGS),slurm -parallel 4 ./test/slurm

test-containers:
	$(GO_TEST) -tags $(TAGS),containers -parallel 3 ./test/containers

test-recipes:
	cmp -s test/recipes/environment.yml $(RECIPE_TOOLS)/environment.yml || \
		micromamba create -qy -p $(abspath $(RECIPE_TOOLS)) -f test/recipes/environment.yml
	cp test/recipes/environment.yml $(RECIPE_TOOLS)
	GPURUN_TEST_PYTHON=$(abspath $(RECIPE_TOOLS))/bin/python $(GO_TEST) -tags $(TAGS),recipes -parallel 3 ./test/recipes

soak:
	$(GO_TEST) -tags $(TAGS),soak -v -timeout 2h ./test/soak -jobs $(SOAK_JOBS) -seed $(SOAK_SEED)

bench:
	$(GO_TEST) -tags $(TAGS),bench,containers,slurm -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x ./test/bench ./test/containers ./test/slurm

lint:
	go vet -tags $(TAGS),slurm,containers,soak,bench,recipes ./...
	golangci-lint run
	@# The linter never sees `import "C"`, which cgo has rewritten by then.
	@! go list -f '{{if .CgoFiles}}{{.ImportPath}}: C belongs in internal/sys{{end}}' ./... | grep -v /internal/sys/

clean:
	rm -rf bin dist

include packaging/packaging.mk
