package proc

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// A Descriptor is an open file of a process.
type Descriptor struct {
	Number int
	Target string // a path, or a name such as "pipe:[4711]"
	// Output means that it is stdout, stderr, or the writing end of a pipe.
	Output bool
}

// IsPipe reports whether d is an end of a pipe that has no path.
func (d Descriptor) IsPipe() bool { return strings.HasPrefix(d.Target, "pipe:") }

// Descriptors reads /proc/PID/fd, and reports false if it may not. It does not
// touch the files themselves, whose file system may hang.
func Descriptors(s Stat) ([]Descriptor, bool) {
	dir, err := procfs.OpenDir(descriptorDir(s))
	if err != nil {
		return nil, false
	}
	defer unix.Close(dir)
	var list []Descriptor
	var target [unix.PathMax]byte
	for _, fd := range procfs.NumbersIn(dir) {
		name := strconv.Itoa(fd)
		n, err := unix.Readlinkat(dir, name, target[:])
		if err != nil {
			continue
		}
		d := Descriptor{Number: fd, Target: string(target[:n])}
		if fd <= unix.Stderr {
			d.Output = fd != unix.Stdin
		} else if d.IsPipe() {
			d.Output = linkIsWritable(dir, name)
		}
		list = append(list, d)
	}
	return list, true
}

// linkIsWritable goes by the link's own mode, which shows how the file was opened.
func linkIsWritable(dir int, name string) bool {
	var link unix.Stat_t
	err := unix.Fstatat(dir, name, &link, unix.AT_SYMLINK_NOFOLLOW)
	return err == nil && link.Mode&unix.S_IWUSR != 0
}

// Executable returns the path of the program that pid runs, or "" if it may not
// be read. For a script that is the interpreter.
func Executable(pid int) string {
	path, _ := os.Readlink(procfs.Path(pid, "exe"))
	return strings.TrimSuffix(path, " (deleted)")
}
