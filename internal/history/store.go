// Package history keeps a user's jobs as files: the runs that have ended, the jobs that
// are live, and the specs and logs of detached ones.
//
// Each has one file, which appears whole, by rename. That needs no lock and no
// atomic append, so it is safe on NFS and beside any number of writers.
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// version is the format of runs and live records. A later one may add fields, but
	// not change these.
	version = 1
	// maxFile is far above the largest run: one that could not be read back would vanish.
	maxFile = 1 << 20

	suffix      = ".json"
	draftSuffix = ".draft"
)

// A Store is the directory of runs. The other kinds of file are beside it.
type Store struct{ Dir string }

var (
	// ErrOff means that GPURUN_HISTORY turns the history off.
	ErrOff = errors.New("the history is turned off by GPURUN_HISTORY")
	// ErrNotOwn means that root has another user's HOME, as under sudo -E.
	ErrNotOwn = errors.New("the history's place is another user's; as root, use 'sudo -H'")

	errDamaged = errors.New("its file is damaged")
)

// Default returns the user's store.
func Default() (Store, error) {
	if slices.Contains([]string{"off", "0", "false", "no"}, strings.ToLower(os.Getenv("GPURUN_HISTORY"))) {
		return Store{}, ErrOff
	}
	base, home := os.Getenv("XDG_STATE_HOME"), os.Getenv("HOME")
	if !filepath.IsAbs(base) {
		base = filepath.Join(home, ".local", "state")
	}
	if !filepath.IsAbs(base) {
		return Store{}, errors.New("neither XDG_STATE_HOME nor HOME is set")
	}
	return Store{filepath.Join(base, "gpurun", "history")}, nil
}

func (s Store) beside(name string) string { return filepath.Join(filepath.Dir(s.Dir), name) }

// write makes every change to the store.
func (s Store) write(steps ...slowfs.Step) error {
	if len(steps) > 0 && s.IsAnothers() {
		return ErrNotOwn
	}
	return slowfs.Write(steps...)
}

// tidy removes as many of some files as it can.
func (s Store) tidy(paths ...string) error { return s.write(lists.Map(paths, slowfs.Tidy)...) }

// IsAnothers is true only for root, whose private file in another's home would lock that user out.
func (s Store) IsAnothers() bool {
	if os.Geteuid() != 0 {
		return false
	}
	home := filepath.Clean(os.Getenv("HOME"))
	inAnothersHome := strings.HasPrefix(s.Dir, home+"/") && isAnothers(home)
	return inAnothersHome || isAnothers(s.Dir)
}

// isAnothers goes by as much of a path as there is. /tmp is nobody's, whoever owns it.
func isAnothers(path string) bool {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return isAnothers(filepath.Dir(path))
	}
	return err == nil && stat.Uid != 0 && stat.Mode&unix.S_ISVTX == 0
}

// publish returns the steps that make a private file appear whole. A durable one
// outlasts a crash of the machine, which takes milliseconds more.
func publish(path string, content []byte, durable bool) []slowfs.Step {
	dir, draft := filepath.Dir(path), fmt.Sprint(path, ".", os.Getpid(), draftSuffix)
	steps := append(slowfs.MkdirAll(dir, 0o700), slowfs.Tidy(draft), slowfs.Create(draft, append(content, '\n'), 0o600))
	if durable {
		steps = append(steps, slowfs.Sync(draft), slowfs.Rename(draft, path), slowfs.Sync(dir))
	} else {
		steps = append(steps, slowfs.Rename(draft, path))
	}
	return append(steps, slowfs.Tidy(draft))
}

// save publishes a value as JSON.
func save[T any](s Store, path string, value T, durable bool) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.write(publish(path, content, durable)...)
}

// touch returns the steps that make empty files, which need no room on the disk.
func touch(dir string, names ...string) []slowfs.Step {
	steps := slowfs.MkdirAll(dir, 0o700)
	for _, name := range names {
		steps = append(steps, slowfs.Create(filepath.Join(dir, name), nil, 0o600))
	}
	return steps
}

// load reads a plain file of JSON that is no larger than limit.
func load[T any](path string, limit int64) (value T, err error) {
	info, err := os.Lstat(path)
	if err != nil {
		return value, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return value, errDamaged
	}
	content, err := os.ReadFile(path)
	isGarbled := err == nil && json.Unmarshal(content, &value) != nil
	if isGarbled || errors.Is(err, fs.ErrPermission) {
		return value, errDamaged
	}
	return value, err
}

// list returns the entries of a directory, which need not exist.
func list(path string) ([]string, error) {
	dir, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}
