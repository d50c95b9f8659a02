#!/usr/bin/env bash
# Prints the licence notices of Go and of every module linked into gpurun.
. packaging/lib.sh

heading() {
	printf '\n======== %s ========\n\n' "$*"
}

# notices NAME DIR prints the licence files in DIR.
notices() {
	local file found=''
	for file in "$2"/{LICEN[CS]E,COPYING,NOTICE,PATENTS}*; do
		[[ -f $file ]] || continue
		heading "$1: ${file##*/}"
		cat "$file"
		found=yes
	done
	[[ $found ]] || die "found no licence for $1 in $2"
}

echo 'gpurun contains the following software.'

# Some distributions move Go's licence out of GOROOT. x/sys has the same text.
dir=$(go env GOROOT)
[[ -f $dir/LICENSE ]] || dir=$(go list -m -f '{{.Dir}}' golang.org/x/sys)
notices "Go $(go env GOVERSION)" "$dir"

go list -tags "$TAGS" -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/gpurun |
	LC_ALL=C sort -u | while read -r module version dir; do
	notices "$module $version" "$dir"
	# This header's own terms ask to be repeated in the documentation.
	if [[ $module == github.com/NVIDIA/go-nvml ]]; then
		heading "$module $version: nvml.h"
		sed -n '/^ \* Copyright/,/^ \*\//{/^ \*\//q;s/^ \* \?//p}' "$dir/pkg/nvml/nvml.h"
	fi
done
