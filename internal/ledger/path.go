package ledger

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	pathVariable = "GPURUN_STATE_DIR"
	systemDir    = "/run/gpurun"
	tmpDir       = "/tmp/gpurun"

	// sharedMode lets everyone add files, and remove only their own.
	sharedMode = 0o1777
)

// DefaultPath returns the state directory that the environment calls for.
func DefaultPath() string {
	if path := os.Getenv(pathVariable); path != "" {
		return filepath.Clean(path)
	}
	st, exists := statSystemDir()
	if exists && othersMayWrite(st) {
		return systemDir
	}
	return tmpDir
}

// PassedOver reports whether /run/gpurun exists, and is not used because only its
// owner may write to it. Docker makes a missing folder so when it is mounted.
func PassedOver() bool {
	st, exists := statSystemDir()
	return exists && !othersMayWrite(st) && os.Getenv(pathVariable) == ""
}

func statSystemDir() (st unix.Stat_t, isDir bool) {
	err := unix.Stat(systemDir, &st)
	return st, err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}

func othersMayWrite(st unix.Stat_t) bool { return st.Mode&0o022 != 0 }

func isDefault(path string) bool {
	wellKnown := path == systemDir || path == tmpDir
	return wellKnown && os.Getenv(pathVariable) == ""
}

// resolve asks anew which default is in use. Jobs and waiters then move to
// /run/gpurun when it appears, as if their records had been deleted.
func resolve(path string) string {
	if isDefault(path) {
		return DefaultPath()
	}
	return path
}

// shareSystemDir lets root finish what `docker run -v /run/gpurun:...` began. For
// root in that container, this is the only directory that the host sees too.
func shareSystemDir() {
	if os.Geteuid() != 0 {
		return
	}
	st, exists := statSystemDir()
	if exists && st.Uid == 0 && st.Mode&0o7777 == 0o755 {
		_ = unix.Chmod(systemDir, sharedMode)
	}
}

// claimsInOtherDefault returns the jobs that have not moved to the default in use, as
// one whose gpurun is suspended does not.
func claimsInOtherDefault(inUse string) []Entry {
	if !isDefault(inUse) {
		return nil
	}
	other := systemDir
	if inUse == systemDir {
		other = tmpDir
	}
	state, _, _ := scanDir(other, claimsOnly, nil)
	return state.Jobs
}
