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

.PHONY: build sim

build:
	@go build -trimpath -tags $(TAGS) -ldflags '$(LINK)' -o $(OUT) ./cmd/gpurun

sim:
	@$(MAKE) -s -C testdata/sim
