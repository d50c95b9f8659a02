#!/usr/bin/env bash
# test-install.sh TOOLCHAIN tries each way to install gpurun, after `make dist`.
# It installs the .deb on this machine and removes it again, so it needs root.
. packaging/lib.sh

repo=$PWD toolchain=$(realpath -m "$1") dist=$PWD/dist
deb=$dist/gpurun_${VERSION/-/\~}_amd64.deb
[[ -f $deb ]] || die "$deb is missing; run 'make dist' first"
((EUID == 0)) || die 'installing the .deb needs root'
for command in dpkg rpm man zsh fish patchelf python3 git; do
	command -v $command >/dev/null || die "$command is not installed"
done
if [[ -e /usr/bin/gpurun ]]; then
	die 'gpurun is already installed, and this test would remove it'
fi

work=$(mktemp -d) installed=''
finish() {
	[[ -z $installed ]] || dpkg --purge gpurun >/dev/null
	rm -rf "$work"
}
trap finish EXIT
trap 'echo "test-install.sh: failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -E
cd "$work"
unset CUDA_VISIBLE_DEVICES MAKEFLAGS "${!GPURUN_@}"

# expect TEXT COMMAND... requires COMMAND to succeed and print TEXT.
expect() {
	local said
	said=$("${@:2}" 2>&1) || die "'${*:2}' failed: $said"
	[[ $said == *"$1"* ]] || die "'${*:2}' did not print '$1': $said"
}

# files ROOT ZSH_FOLDER [MANUAL_SUFFIX] lists what every installation has.
files() {
	printf '%s\n' "$1"/{bin/gpurun,lib/tmpfiles.d/gpurun.conf,lib/systemd/system/gpurun-metrics.{service,timer}} \
		"$1"/share/{doc/gpurun/{LICENSE,NOTICES},gpurun/{check.py,train.{py,sh},slurm/{prolog,epilog},prometheus/{write-metrics,alerts.yml}}} \
		"$1"/share/{bash-completion/completions/gpurun,fish/vendor_completions.d/gpurun.fish} \
		"$1/share/zsh/$2/_gpurun" "$1/share/man/man1/gpurun.1${3:-}"
	find "$repo/docs" -type f -printf "$1/share/doc/gpurun/%f\n"
}

same() {
	diff -u <(sort <<<"$1") <(sort <<<"$2")
}

starts() {
	expect "gpurun $VERSION (commit $COMMIT)" "$@" --version
	expect 'Usage:' "$@" --help
}

# job LIBRARY GPURUN... leaks a daemon that holds memory on the simulated driver.
job() {
	local sim
	sim=$(mktemp -d -p "$work")
	mkdir "$sim/dev"
	cp "$1" "$sim"
	cp "$repo/testdata/machines/idle-4" "$sim/machine"
	expect 'memory freed' env LD_LIBRARY_PATH="$sim" GPUSIM="$sim" GPURUN_STATE_DIR="$sim/state" XDG_STATE_HOME="$sim/home" \
		GPURUN_POLICY=/dev/null GPURUN_USAGE_DIR="$sim/usage" \
		"${@:2}" --report "$sim/report" "$repo/bin/sim/simjob" alloc 2G daemon [ setsid ready "$sim/pid" hold ] await "$sim/pid" exit 0
	expect '"simjob"' cat "$sim/report"
	[[ ! -e /proc/$(<"$sim/pid")/exe ]] || die 'the daemon outlived gpurun'
}
library=$repo/bin/sim/libnvidia-ml.so.1

check_sums() {
	(cd "$dist" && sha256sum --check --quiet SHA256SUMS)
	same "$(cd "$dist" && printf '%s\n' gpurun*)" "$(cut -d' ' -f3 "$dist/SHA256SUMS")"
}

check_deb() {
	local module had_state='' had_accounts=''
	[[ ! -e /run/gpurun ]] || had_state=yes
	[[ ! -e /var/lib/gpurun ]] || had_accounts=yes
	installed=yes
	# Container images often leave out manuals and licences.
	dpkg --path-include='/usr/share/*' --install "$deb" >/dev/null
	same "$(files /usr vendor-completions .gz; echo /usr/share/doc/gpurun/copyright)" \
		"$(dpkg --listfiles gpurun | while read -r path; do [[ -d $path ]] || echo "$path"; done)"
	same '' "$(dpkg --verify gpurun)"
	expect '1777 root' stat -c '%a %U' /run/gpurun
	expect '1777 root' stat -c '%a %U' /var/lib/gpurun
	starts /usr/bin/gpurun
	job "$library" /usr/bin/gpurun

	expect '--min-free' env MANWIDTH=80 man gpurun
	expect 'gpurun - run a job' lexgrog /usr/share/man/man1/gpurun.1.gz
	same '' "$(MANWIDTH=80 man --warnings gpurun 2>&1 >/dev/null)"
	expect 'exec /usr/bin/gpurun slurm epilog --drain' cat /usr/share/gpurun/slurm/epilog
	expect prolog env SLURM_JOB_ID=1 SLURM_JOB_UID=65534 /usr/share/gpurun/slurm/prolog
	systemd-analyze verify --man=no /usr/lib/systemd/system/gpurun-metrics.{service,timer}
	expect --gpurun /usr/share/gpurun/check.py --help
	for module in Go $(go version -m /usr/bin/gpurun | awk '$1 == "dep" { print $2 }'); do
		expect "== $module " cat /usr/share/doc/gpurun/NOTICES
	done
	PATH=/usr/bin:$PATH "$repo/packaging/test-completions.py" --installed

	# Installing again runs the removal script as an upgrade does.
	dpkg --install "$deb" >/dev/null
	[[ -d /run/gpurun && -d /var/lib/gpurun ]]
	dpkg --remove gpurun >/dev/null
	[[ ! -e /usr/bin/gpurun && ! -e /usr/share/gpurun && ($had_state || ! -e /run/gpurun) ]]
	[[ $had_accounts || ! -e /var/lib/gpurun ]]
}

check_rpm() {
	local rpm
	for rpm in "$dist"/*.rpm; do
		expect 'digests OK' rpm --dbpath "$work/rpmdb" --checksig "$rpm"
		same "$(files /usr site-functions .gz; printf '%s\n' /usr/share/{doc/gpurun,gpurun,gpurun/{slurm,prometheus}})" \
			"$(rpm --dbpath "$work/rpmdb" --query --list --package "$rpm")"
		expect 'chmod 1777 /run/gpurun /var/lib/gpurun' rpm --dbpath "$work/rpmdb" --query --scripts --package "$rpm"
	done
}

# unpack ARCH
unpack() {
	mkdir -p "$1"
	tar -C "$1" --strip-components=1 --no-overwrite-dir -xzf "$dist/gpurun-$VERSION-linux-$1.tar.gz"
}

check_tarball() {
	unpack amd64
	same "$(files amd64 site-functions)" "$(find amd64 -type f)"
	starts amd64/bin/gpurun
	job "$library" amd64/bin/gpurun
}

check_old_glibc() {
	local old
	old=$(sysroot "$toolchain" amd64)/lib64
	unpack amd64
	starts "$old/ld-linux-x86-64.so.2" --library-path "$old" amd64/bin/gpurun
	# gpurun runs itself again for its helpers, so a job needs a copy that names the old loader.
	patchelf --set-interpreter "$old/ld-linux-x86-64.so.2" --output old-gpurun amd64/bin/gpurun
	patchelf --force-rpath --set-rpath "$old" old-gpurun
	expect "$old/libc.so.6" env LD_TRACE_LOADED_OBJECTS=1 ./old-gpurun
	# These headers predate open file description locks.
	make -s -C "$repo/testdata/sim" OUT="$work/old" "$work/old/libnvidia-ml.so.1" \
		CC="$(compiler "$toolchain" amd64) -DF_OFD_GETLK=36 -DF_OFD_SETLK=37"
	job old/libnvidia-ml.so.1 ./old-gpurun
}

check_clone() {
	git clone --quiet "file://$repo" clone
	make -s -C clone install PREFIX="$work/prefix" >/dev/null
	make -s -C clone install PREFIX=/opt/gpurun DESTDIR="$work/root" >/dev/null
	same "$(files root/opt/gpurun site-functions)" "$(find root -type f)"
	expect 'exec /opt/gpurun/bin/gpurun slurm prolog --drain' cat root/opt/gpurun/share/gpurun/slurm/prolog
	make -s -C clone uninstall PREFIX=/opt/gpurun DESTDIR="$work/root"
	same '' "$(find root -type f)"

	rm -rf clone
	starts prefix/bin/gpurun
	job "$library" prefix/bin/gpurun
	expect '--min-free' man --manpath prefix/share/man gpurun
}

for check in sums deb rpm tarball old_glibc clone; do
	"check_$check"
	echo "ok   $check"
done
