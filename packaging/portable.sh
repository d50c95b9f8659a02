#!/usr/bin/env bash
# portable.sh BINARY fails unless it can start on an old machine with no driver.
. packaging/lib.sh

limit=2.28
export LC_ALL=C
dynamic=$(readelf --dynamic --wide "$1")
needs=$(readelf --version-info --wide "$1" | grep -o 'GLIBC_[0-9][0-9.]*' | cut -d_ -f2 | sort -V | tail -1) ||
	die "$1 is not linked to glibc dynamically, so it cannot load the driver"

if [[ $(printf '%s\n' "$needs" $limit | sort -V | tail -1) != "$limit" ]]; then
	die "$1 needs glibc $needs, but must start on $limit; link it against the sysroot from packaging/toolchain.sh"
fi
if grep -qE 'BIND_NOW|Flags:.* NOW' <<<"$dynamic"; then
	die "$1 binds its symbols at start, so it fails without a driver; link it with -Wl,-z,lazy"
fi
if grep -E '\((NEEDED|RPATH|RUNPATH)\)' <<<"$dynamic" | grep -vE '\[(lib(c|dl|pthread|resolv)|ld-linux[-a-z0-9]*)\.so' >&2; then
	die "$1 depends on the above, which is not part of glibc"
fi
echo "$needs"
