package usage

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxEntries = 1_000_000
	// clockSkew allows for a file server whose clock is behind.
	clockSkew = 24 * time.Hour
)

// An openDir is the directory as it is read. Everything in it is untrusted.
type openDir struct{ *os.File }

// A file is a file of records, as it was listed.
type file struct {
	name    string
	owner   int
	inode   uint64
	changed time.Time
}

func (d Dir) open() (openDir, error) {
	f, err := os.OpenFile(d.toOpen(), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return openDir{f}, err
}

// list returns the files with a suffix that were written after a time, the newest
// first. A file that has several names is listed once.
func (d openDir) list(suffix string, after time.Time) ([]file, error) {
	if _, err := d.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	names, err := d.Readdirnames(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(names) > maxEntries {
		return nil, fmt.Errorf("it has more than %d entries", maxEntries)
	}
	var files []file
	listed := map[uint64]bool{}
	for _, name := range names {
		if !strings.HasPrefix(name, filePrefix) || !strings.HasSuffix(name, suffix) {
			continue
		}
		var st unix.Stat_t
		err := unix.Fstatat(int(d.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW)
		if err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || listed[st.Ino] {
			continue
		}
		listed[st.Ino] = true
		changed := time.Unix(st.Mtim.Unix())
		if changed.After(after.Add(-clockSkew)) {
			files = append(files, file{name: name, owner: int(st.Uid), inode: st.Ino, changed: changed})
		}
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Or(b.changed.Compare(a.changed), strings.Compare(a.name, b.name)) })
	return files, nil
}

var errUntrusted = errors.New("others can write to it")

// openFile opens a listed file, unless it is no longer one that only that owner
// can have written.
func (d openDir) openFile(listed file) (*os.File, error) {
	fd, err := unix.Openat(int(d.Fd()), listed.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	err = unix.Fstat(fd, &st)
	isTheSame := st.Mode&unix.S_IFMT == unix.S_IFREG && int(st.Uid) == listed.owner
	if err != nil || !isTheSame || st.Mode&0o022 != 0 {
		_ = unix.Close(fd)
		return nil, cmp.Or(err, errUntrusted)
	}
	return os.NewFile(uintptr(fd), listed.name), nil
}

// eachRecord calls visit with each whole record, until that returns false. It counts
// the stretches of anything else. An unfinished last line may still be being written.
func eachRecord(lines *bufio.Reader, visit func(record string) bool) (damaged int, err error) {
	for overlong := false; ; {
		line, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			overlong = true
			continue
		case errors.Is(err, io.EOF):
			return damaged, nil
		case err != nil:
			return damaged, err
		case len(line) == 1 && !overlong:
			continue
		}
		mark := bytes.IndexByte(line, recordMark)
		if bytes.IndexByte(line[mark+1:], recordMark) >= 0 {
			mark = bytes.LastIndexByte(line, recordMark)
		}
		if mark != 0 || overlong {
			damaged++
		}
		overlong = false
		if mark >= 0 && !visit(string(line[mark+1:len(line)-1])) {
			return damaged, nil
		}
	}
}
