// Package ledger keeps the claims and the queue in a directory that all users
// share. There is no daemon, and no lock that one launcher could keep from
// another. docs/sharing.md describes the files.
//
// Everything in the directory is untrusted. Files are opened relative to it,
// without following links and without blocking, and are bounded in size.
package ledger

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	systemDir = "/run/gpurun"
	tmpDir    = "/tmp/gpurun"

	maxEntries = 100_000
	maxRecord  = 64 << 10
	maxNote    = 1 << 20
)

var errNotPlain = errors.New("not a plain file")

// DefaultPath returns the state directory that the environment calls for.
func DefaultPath() string {
	if path := os.Getenv("GPURUN_STATE_DIR"); path != "" {
		return filepath.Clean(path)
	}
	if info, err := os.Stat(systemDir); err == nil && info.IsDir() {
		return systemDir
	}
	return tmpDir
}

// NewID returns a random job ID.
func NewID() string { return random(4) }

func random(bytes int) string {
	raw := make([]byte, bytes)
	_, _ = rand.Read(raw) // it never fails
	return hex.EncodeToString(raw)
}

// A dir is the open state directory. Each operation opens it anew, since it may
// be deleted and made again at any time.
type dir struct{ fd int }

func openDir(path string, create bool) (dir, error) {
	flags := unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	// Anyone can plant a link in /tmp.
	if path == tmpDir {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Open(path, flags, 0)
	if errors.Is(err, unix.ENOENT) && create {
		if err = makeDir(path); err == nil {
			fd, err = unix.Open(path, flags, 0)
		}
	}
	return dir{fd}, err
}

// makeDir gives the directory its mode before its name, so that no other user
// finds it closed by the umask.
func makeDir(path string) error {
	draft := path + "." + random(4)
	if err := unix.Mkdir(draft, 0o700); err != nil {
		return err
	}
	defer func() { _ = unix.Rmdir(draft) }()
	if err := unix.Chmod(draft, 0o1777); err != nil {
		return err
	}
	err := unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS, gVisor
		if err = unix.Mkdir(path, 0o700); err == nil {
			err = unix.Chmod(path, 0o1777)
		}
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func (d dir) close() { _ = unix.Close(d.fd) }

func (d dir) names() ([]string, error) {
	if _, err := unix.Seek(d.fd, 0, io.SeekStart); err != nil {
		return nil, err
	}
	var names []string
	var buf [32 << 10]byte
	for len(names) <= maxEntries {
		n, err := unix.ReadDirent(d.fd, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	return nil, fmt.Errorf("it has more than %d entries", maxEntries)
}

// open opens an existing entry of the given type. There is no O_CREAT, which a
// sticky directory may refuse on another user's file.
func (d dir) open(name string, flags int, kind uint32) (fd int, st unix.Stat_t, err error) {
	fd, err = unix.Openat(d.fd, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, st, err
	}
	// A second link may be a name outside the directory.
	if err = unix.Fstat(fd, &st); err == nil && (st.Mode&unix.S_IFMT != kind || flags != unix.O_RDONLY && st.Nlink != 1) {
		err = errNotPlain
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, st, err
	}
	return fd, st, nil
}

func (d dir) stat(name string) (st unix.Stat_t, ok bool) {
	return st, unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil
}

func (d dir) remove(names ...string) {
	for _, name := range names {
		_ = unix.Unlinkat(d.fd, name, 0)
	}
}

// draft writes a file under a passing name, and locks it. The lock belongs to
// the open file, so it lasts until the last process that has it dies.
func (d dir) draft(content []byte, mode uint32) (f *os.File, name string, err error) {
	name = draftPrefix + random(8)
	fd, err := unix.Openat(d.fd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, "", err
	}
	f = os.NewFile(uintptr(fd), name)
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil {
		_, err = f.Write(content)
	}
	if err == nil {
		err = unix.Fchmod(fd, mode)
	}
	if err != nil {
		d.remove(name)
		_ = f.Close()
		return nil, "", bare(err)
	}
	return f, name, nil
}

// publish makes a whole, locked file appear under name.
func (d dir) publish(name string, content []byte) (*os.File, error) {
	f, draft, err := d.draft(content, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.Renameat(d.fd, draft, d.fd, name); err != nil {
		d.remove(draft)
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// bare drops the draft's name from an error.
func bare(err error) error {
	if path, ok := errors.AsType[*os.PathError](err); ok {
		return path.Err
	}
	return err
}

// locked reports whether the file's writer lives. It asks about write locks
// only, which a reader cannot fake, and takes none.
func locked(fd int) bool {
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

func readAll(fd int, size int64) []byte {
	content := make([]byte, size)
	n, _ := unix.Pread(fd, content, 0)
	return content[:max(0, n)]
}
