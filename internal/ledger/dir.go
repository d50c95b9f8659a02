package ledger

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const maxEntries = 100_000

var errNotPlain = errors.New("not a plain file")

// A dir is the open state directory. Each operation opens it anew, since it may
// be deleted and made again at any time.
type dir struct {
	fd   int
	path string
}

func openDir(path string) (dir, error) { return openExactly(resolve(path)) }

func openExactly(path string) (dir, error) {
	flags := unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	// Anyone can plant a link in /tmp.
	if path == tmpDir {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Open(path, flags, 0)
	return dir{fd: fd, path: path}, err
}

// createDir is openDir for a writer: it makes the directory if need be.
func createDir(path string) (dir, error) {
	if isDefault(path) {
		shareSystemDir()
	}
	d, err := openDir(path)
	if !errors.Is(err, unix.ENOENT) {
		return d, err
	}
	err = makeDir(d.path)
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return d, err
	}
	return openExactly(d.path)
}

// makeDir gives the directory its mode before its name, so that no other user
// finds it closed by the umask.
func makeDir(path string) error {
	draft := path + "." + randomHex(4)
	if err := makeShared(draft); err != nil {
		return err
	}
	defer func() { _ = unix.Rmdir(draft) }()
	err := unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS, gVisor
		return makeShared(path)
	}
	return err
}

func makeShared(path string) error {
	if err := unix.Mkdir(path, 0o700); err != nil {
		return err
	}
	return unix.Chmod(path, sharedMode)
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

// A file is an open entry of the directory, and its status at that moment.
type file struct {
	fd int
	unix.Stat_t
}

// open opens an existing entry of one type, such as unix.S_IFREG. There is no
// O_CREAT, which a sticky directory may refuse on another user's file.
func (d dir) open(name string, flags int, fileType uint32) (file, error) {
	return openChecked(d.fd, name, flags|unix.O_NOFOLLOW, fileType)
}

func openChecked(dirFD int, name string, flags int, fileType uint32) (file, error) {
	fd, err := unix.Openat(dirFD, name, flags|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return file{}, err
	}
	f := file{fd: fd}
	err = unix.Fstat(fd, &f.Stat_t)
	// A second link may be a name outside the directory.
	mayWriteElsewhere := flags&unix.O_ACCMODE != unix.O_RDONLY && f.Nlink != 1
	if err != nil || f.Mode&unix.S_IFMT != fileType || mayWriteElsewhere {
		f.close()
		return file{}, errNotPlain
	}
	return f, nil
}

func (d dir) openRegular(name string) (file, error) { return d.open(name, unix.O_RDONLY, unix.S_IFREG) }

func (f file) close() { _ = unix.Close(f.fd) }

// read returns the start of the file, up to limit bytes.
func (f file) read(limit int64) []byte {
	content := make([]byte, min(f.Size, limit))
	n, _ := unix.Pread(f.fd, content, 0)
	return content[:max(0, n)]
}

// locked reports whether the file's writer lives. It asks about write locks
// only, which a reader cannot fake, and takes none.
func (f file) locked() bool {
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	err := unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_GETLK, &lock)
	return err == nil && lock.Type != unix.F_UNLCK
}

func (d dir) stat(name string) (st unix.Stat_t, exists bool) {
	err := unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err == nil
}

func (d dir) has(name string) bool {
	_, exists := d.stat(name)
	return exists
}

func (d dir) remove(names ...string) {
	for _, name := range names {
		_ = unix.Unlinkat(d.fd, name, 0)
	}
}

func (d dir) rename(from, to string) error { return unix.Renameat(d.fd, from, d.fd, to) }

// setModified leaves the time of access, so that inotify sees no change of attributes.
func (d dir) setModified(name string, t time.Time) {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(t.UnixNano())}
	_ = unix.UtimesNanoAt(d.fd, name, times, unix.AT_SYMLINK_NOFOLLOW)
}

// createEmpty makes an empty file, unless the name is taken.
func (d dir) createEmpty(name string, mode uint32) {
	fd, err := unix.Openat(d.fd, name, unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err == nil {
		_ = unix.Fchmod(fd, mode) // whatever the umask
		_ = unix.Close(fd)
	}
}

// draft writes a locked file under a temporary name. The lock belongs to the open
// file, so it lasts until the last process that has it dies.
func (d dir) draft(content []byte, mode uint32) (f *os.File, name string, err error) {
	name = draftPrefix + newKey()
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
		return nil, "", withoutPath(err)
	}
	return f, name, nil
}

// publish makes a whole, locked file appear under name, with that time. The kernel's
// own stamps are too coarse to keep an order.
func (d dir) publish(name string, content []byte, mode uint32, t time.Time) (*os.File, error) {
	f, draft, err := d.draft(content, mode)
	if err != nil {
		return nil, err
	}
	d.setModified(draft, t)
	if err := d.rename(draft, name); err != nil {
		d.remove(draft)
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// create is publish for a file that needs no lock.
func (d dir) create(name string, content []byte, mode uint32) error {
	f, err := d.publish(name, content, mode, time.Now())
	if err != nil {
		return err
	}
	return f.Close()
}

// withoutPath drops the draft's name from an error.
func withoutPath(err error) error {
	if path, ok := errors.AsType[*os.PathError](err); ok {
		return path.Err
	}
	return err
}

func modified(st unix.Stat_t) time.Time { return time.Unix(st.Mtim.Unix()) }

// age is also large for a time in the future.
func age(st unix.Stat_t) time.Duration { return time.Since(modified(st)).Abs() }

func isOwn(st unix.Stat_t) bool { return int(st.Uid) == os.Geteuid() }

// removable goes by the rule of a sticky directory.
func removable(st unix.Stat_t) bool { return isOwn(st) || os.Geteuid() == 0 }
