#!/usr/bin/env bash
# Installs what `make dist` links against: glibc 2.17, and with --arm64 a cross
# compiler too.
set -euo pipefail

usage() {
	echo 'usage: packaging/toolchain.sh [--arm64] DIR' >&2
	exit 2
}

dir='' arm64=''
for word; do
	case $word in
	--arm64) arm64=yes ;;
	-*) usage ;;
	*) [[ -z $dir ]] || usage; dir=$(realpath -m "$word") ;;
	esac
done
[[ $dir ]] || usage
if ! command -v micromamba >/dev/null; then
	echo 'toolchain.sh: micromamba is not on PATH; install it first' >&2
	exit 1
fi

create() {
	micromamba create --quiet --yes --prefix "$dir/$1" --override-channels --channel conda-forge "${@:2}"
}

create amd64 sysroot_linux-64=2.17
if [[ $arm64 ]]; then
	create arm64 gcc_impl_linux-aarch64 sysroot_linux-aarch64=2.17
	# As it comes, this compiler makes every binary look for libraries in DIR.
	find "$dir/arm64/lib/gcc" -name specs -exec sed -i 's/%{!static:-rpath [^}]*}//' {} +
fi
echo "now run: make dist TOOLCHAIN=$dir"
