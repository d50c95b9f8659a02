#!/usr/bin/env bash
# dist.sh TOOLCHAIN NATIVE writes the packages and their checksums into dist/.
# NATIVE is a gpurun that runs on this machine.
. packaging/lib.sh

toolchain=$1 native=$2
[[ $(compiler "$toolchain" amd64) ]] ||
	die "no amd64 sysroot in $toolchain; run 'packaging/toolchain.sh $toolchain' on an amd64 machine, or set TOOLCHAIN"
nfpm=$(tool github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0 nfpm)
SOURCE_DATE_EPOCH=$(release_time)
export SOURCE_DATE_EPOCH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

# package ARCH CC
package() {
	local dir=$work/$1 name=gpurun-$VERSION-linux-$1 glibc format
	GOARCH=$1 "$MAKE" -s build CC="$2" OUT="$dir/gpurun"
	glibc=$(packaging/portable.sh "$dir/gpurun")

	packaging/stage.sh "$dir/$name" /usr/local "$dir/gpurun" "$native"
	tar -C "$dir" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" |
		gzip -n >"$work/dist/$name.tar.gz"

	packaging/stage.sh "$dir/usr" /usr "$dir/gpurun" "$native"
	gzip -9n "$dir/usr/share/man/man1/gpurun.1"
	cp packaging/{nfpm.yaml,postinstall.sh,postremove.sh} "$dir"
	find "$dir/usr" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	for format in deb rpm; do
		(cd "$dir" && ARCH=$1 GLIBC=$glibc "$nfpm" package --packager $format --target "$work/dist" >/dev/null)
	done
	echo "$1: built; needs glibc $glibc"
}

for arch in amd64 arm64; do
	cc=$(compiler "$toolchain" $arch)
	if [[ $cc ]]; then
		package $arch "$cc"
	else
		echo "$arch: skipped; 'packaging/toolchain.sh --$arch $toolchain' installs its compiler"
	fi
done

(cd "$work/dist" && sha256sum gpurun* >SHA256SUMS)
rm -rf dist
mv "$work/dist" dist
ls -1 dist/*
