package rig

import (
	"errors"
	"path/filepath"
)

// These stand in for systemd's programs, so that no test asks or changes the real logind.
// They find no systemd until the machine has a file "logind", with the properties that
// loginctl shows. Each call is added to the file "systemd-calls".
const (
	noSystemd = `#!/bin/sh
cd "$GPUSIM" 2>/dev/null && [ -e logind ] || { echo 'System has not been booted with systemd' >&2; exit 1; }
echo "${0##*/} $*" >>systemd-calls
`
	// The file "linger" is the user's, and "no-linger" forbids it.
	loginctl = noSystemd + `case $* in
show-session*) cat logind ;;
show-user*) [ -e linger ] && echo Linger=yes || echo Linger=no ;;
*enable-linger*) [ -e no-linger ] && { echo 'Could not enable linger: Access denied' >&2; exit 1; }; : >linger ;;
*) exit 1 ;;
esac
`
	// It is of release 252. The file "no-bus" makes it fail. The command gets INVOCATION_ID.
	systemdRun = noSystemd + `[ -e no-bus ] && { echo 'Failed to connect to bus: No medium found' >&2; exit 1; }
cd "$OLDPWD"
while [ "$1" != -- ]; do
	case $1 in
	--user | --scope | --quiet | --collect | --property=*) shift ;;
	*) echo "unrecognized option '$1'" >&2; exit 1 ;;
	esac
done
shift
INVOCATION_ID=$$ exec "$@"
`
)

func writeSystemdStandIns(dir string) error {
	return errors.Join(writeProgram(filepath.Join(dir, "loginctl"), loginctl), writeProgram(filepath.Join(dir, "systemd-run"), systemdRun))
}
