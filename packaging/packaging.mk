# Installing and shipping. docs/install.md describes these targets.

# The folder that packaging/toolchain.sh filled.
TOOLCHAIN ?= bin/toolchain
PYTHON ?= python3

.PHONY: install uninstall dist test-install test-gpu

install: build
	@TAGS='$(TAGS)' VERSION='$(VERSION)' packaging/stage.sh '$(DESTDIR)$(PREFIX)' '$(PREFIX)' '$(OUT)'
	@echo 'installed $(DESTDIR)$(PREFIX)/bin/gpurun'

uninstall:
	@packaging/uninstall.sh '$(DESTDIR)$(PREFIX)'

dist: build
	@MAKE='$(MAKE_COMMAND)' TAGS='$(TAGS)' VERSION='$(VERSION)' packaging/dist.sh '$(TOOLCHAIN)' '$(OUT)'

test-install: sim
	@VERSION='$(VERSION)' COMMIT='$(COMMIT)' packaging/test-install.sh '$(TOOLCHAIN)'

test-gpu: $(if $(GPURUN),,build)
	@$(PYTHON) test/gpu/check.py --gpurun '$(or $(GPURUN),$(OUT))'
