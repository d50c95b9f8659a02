# shellcheck shell=bash
# Shared by the scripts beside it, which run from the repository's root.

set -euo pipefail
shopt -s inherit_errexit 2>/dev/null || true # bash 4.4 and later
umask 022

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# tool PACKAGE@VERSION NAME builds a Go program once, and prints its path.
tool() {
	local dir=$PWD/bin/tools/$2-${1##*@}
	[[ -x $dir/$2 ]] || GOBIN=$dir go install "$1"
	echo "$dir/$2"
}

# release_time prints the last commit's time, so that a rebuild changes nothing.
release_time() {
	echo "${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
}

# cpu ARCH prints the name that compilers and rpm have for Go's ARCH.
cpu() {
	case $1 in
	amd64) echo x86_64 ;;
	arm64) echo aarch64 ;;
	esac
}

# sysroot TOOLCHAIN ARCH prints the folder that holds the old glibc.
sysroot() {
	realpath -m "$1/$2/$(cpu "$2")-conda-linux-gnu/sysroot"
}

# compiler TOOLCHAIN ARCH prints a CC that links against the old glibc, if any.
compiler() {
	local root cross
	root=$(sysroot "$1" "$2")
	cross=$(realpath -m "$1/$2/bin/$(cpu "$2")-conda-linux-gnu-gcc")
	if [[ -x $cross ]]; then
		echo "$cross"
	elif [[ -d $root && $(uname -m) == "$(cpu "$2")" ]]; then
		# Without -B and -L, Debian's gcc still takes the host's start files and libc.
		echo "gcc --sysroot=$root -B$root/usr/lib64 -L$root/usr/lib64 -L$root/lib64"
	fi
}
