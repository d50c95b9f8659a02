package proc

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// OpenFiles lists what the links in /proc/PID/fd point to, from 3 up.
func OpenFiles(s Stat) (files []string) {
	dir, err := procfs.OpenDir(descriptorDir(s))
	if err != nil {
		return nil
	}
	defer unix.Close(dir)
	var target [unix.PathMax]byte
	for _, fd := range procfs.NumbersIn(dir) {
		if fd <= unix.Stderr {
			continue
		}
		n, err := unix.Readlinkat(dir, strconv.Itoa(fd), target[:])
		if err == nil {
			files = append(files, string(target[:n]))
		}
	}
	return files
}

func descriptorDir(s Stat) string {
	// Once the main thread has gone, the files show only under the others.
	if s.State == 'Z' {
		threads := threadsOf(s.PID)
		if len(threads) > 1 {
			last := threads[len(threads)-1]
			return procfs.Path(s.PID, "task/"+strconv.Itoa(last)+"/fd")
		}
	}
	return procfs.Path(s.PID, "fd")
}

// HasOpen reports whether a process has the file with that inode open for
// writing.
func HasOpen(s Stat, inode uint64) bool {
	dir := procfs.Path(s.PID, "fd")
	return slices.ContainsFunc(procfs.Numbers(dir), func(fd int) bool {
		return writesTo(dir+"/"+strconv.Itoa(fd), inode)
	})
}

func writesTo(descriptor string, inode uint64) bool {
	// The link's own mode shows how the file was opened.
	var link unix.Stat_t
	err := unix.Lstat(descriptor, &link)
	if err != nil || link.Mode&unix.S_IWUSR == 0 {
		return false
	}
	var file unix.Stat_t
	err = unix.Stat(descriptor, &file)
	return err == nil && file.Ino == inode
}
