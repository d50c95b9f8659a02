package supervisor

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	sharedMemory = "/dev/shm/"
	// maxSharedPaths bounds the record of a job that has a file for each tensor.
	maxSharedPaths = 10_000
	// mapsPatience is all the time that reading mappings may take from the grace.
	mapsPatience = 500 * time.Millisecond
)

// A SharedFile is a file in /dev/shm, which takes the host's memory until it is deleted.
type SharedFile struct {
	Path  string // untrusted text
	Bytes int64
}

// sharedFiles are the paths in /dev/shm that the job's processes had as they were ended.
type sharedFiles struct {
	paths  map[string]bool
	mapped map[proc.ID]bool // their mappings have been read
	spent  time.Duration
}

func newSharedFiles() sharedFiles {
	return sharedFiles{paths: map[string]bool{}, mapped: map[proc.ID]bool{}}
}

// note must come before a signal that may end p.
func (s *sharedFiles) note(p proc.Stat, files []proc.Descriptor) {
	for _, file := range files {
		s.add(file.Target)
	}
	// One that is stuck in the driver may hold the lock on its mappings.
	mayRead := p.State != 'D' && len(s.mapped) < maxLooks && s.spent < mapsPatience
	if !mayRead || s.mapped[p.ID] {
		return
	}
	s.mapped[p.ID] = true
	began := time.Now()
	for _, path := range proc.MappedFiles(p.PID, sharedMemory, mapsPatience-s.spent) {
		s.add(path)
	}
	s.spent += time.Since(began)
}

func (s *sharedFiles) add(path string) {
	isThere := strings.HasPrefix(path, sharedMemory) && !strings.HasSuffix(path, " (deleted)")
	if isThere && len(s.paths) < maxSharedPaths {
		s.paths[path] = true
	}
}

// remaining returns those that are still there, the largest first.
func (s *sharedFiles) remaining() (files []SharedFile) {
	for path := range s.paths {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			files = append(files, SharedFile{path, info.Size()})
		}
	}
	slices.SortFunc(files, func(a, b SharedFile) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Path, b.Path)) })
	return files[:min(len(files), maxListed)]
}
