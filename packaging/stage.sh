#!/usr/bin/env bash
# stage.sh DIR PREFIX BINARY [NATIVE] puts every installed file under DIR, for
# use at PREFIX. NATIVE prints the completions where BINARY cannot run.
# uninstall.sh and nfpm.yaml list the same files.
. packaging/lib.sh

dir=$1 prefix=${2%/} binary=$3 native=$(realpath "${4:-$3}")
[[ -z $prefix || $prefix == /* ]] || die "PREFIX must be an absolute path, not $prefix"
draft=$(mktemp)
trap 'rm -f "$draft"' EXIT

# put MODE PATH COMMAND... installs what COMMAND prints, if it succeeds.
put() {
	"${@:3}" >"$draft"
	install -D -m "$1" "$draft" "$dir/$2"
}

hook() {
	printf '#!/bin/sh\nexec %q slurm %s --drain\n' "$prefix/bin/gpurun" "$1"
}

unit() {
	local content
	content=$(<"packaging/prometheus/$1")
	printf '%s\n' "${content//@PREFIX@/"$prefix"}"
}

put 644 share/man/man1/gpurun.1 packaging/manual.sh docs/reference.md
put 644 share/doc/gpurun/NOTICES packaging/notices.sh
put 644 share/doc/gpurun/LICENSE cat LICENSE
for page in docs/*; do
	put 644 "share/doc/gpurun/${page#docs/}" cat "$page"
done
put 644 share/bash-completion/completions/gpurun "$native" completion bash
put 644 share/zsh/site-functions/_gpurun "$native" completion zsh
put 644 share/fish/vendor_completions.d/gpurun.fish "$native" completion fish
put 755 share/gpurun/slurm/prolog hook prolog
put 755 share/gpurun/slurm/epilog hook epilog
put 755 share/gpurun/check.py cat test/gpu/check.py
put 644 share/gpurun/train.py cat test/gpu/train.py
put 755 share/gpurun/train.sh cat test/gpu/train.sh
put 755 share/gpurun/prometheus/write-metrics cat packaging/prometheus/write-metrics
put 644 share/gpurun/prometheus/alerts.yml cat packaging/prometheus/alerts.yml
put 644 lib/systemd/system/gpurun-metrics.service unit gpurun-metrics.service
put 644 lib/systemd/system/gpurun-metrics.timer unit gpurun-metrics.timer
put 644 lib/tmpfiles.d/gpurun.conf cat packaging/tmpfiles.conf
put 755 bin/gpurun cat "$binary"
