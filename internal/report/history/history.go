// Package history keeps a user's past runs, one file each. A file appears whole,
// by rename, and is never written again. That needs no lock and no atomic
// append, so it is safe on NFS and beside any number of writers.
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
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// version is the format of a run. A later one may add fields, but not change these.
	version = 1
	// MaxRuns is how many runs are kept.
	MaxRuns = 2000
	// maxCommand bounds the bytes of a stored command line.
	maxCommand = 2048
	maxFile    = 64 << 10

	timeLayout  = "20060102T150405.000000"
	suffix      = ".json"
	draftSuffix = ".draft"
)

// A Run is one job that was started.
type Run struct {
	Version  int       `json:"version"`
	ID       string    `json:"id"`
	Started  time.Time `json:"started"`
	Host     string    `json:"host"`
	Dir      string    `json:"directory"`
	Command  []string  `json:"command"`
	GPUs     []GPU     `json:"gpus"`
	Seconds  float64   `json:"duration_seconds"`
	ExitCode int       `json:"exit_code"`
	Memory   *string   `json:"memory"`
}

// A GPU is a job's use of one GPU.
type GPU struct {
	Index    int    `json:"index"`
	Label    string `json:"label"`
	UUID     string `json:"uuid"`
	Name     string `json:"name"`
	Reserved int64  `json:"reserved_bytes"`
	Peak     *int64 `json:"peak_bytes"`
}

// Peak returns the most that was seen on any one GPU.
func Peak(gpus []GPU) (bytes int64, known bool) {
	for _, g := range gpus {
		if g.Peak != nil {
			bytes, known = max(bytes, *g.Peak), true
		}
	}
	return bytes, known
}

// A Store is the directory of runs.
type Store struct{ Dir string }

// ErrOff means that GPURUN_HISTORY turns the history off.
var ErrOff = errors.New("the history is turned off by GPURUN_HISTORY")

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

// Add stores a run. Its name is TIME-ID-COMMAND-SCRIPT.json, so that sorting and
// matching need open no file.
func (s Store) Add(r Run, k Key) error {
	r.Version, r.Command = version, shorten(r.Command)
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	name := filepath.Join(s.Dir, fmt.Sprintf("%s-%s-%s-%s", time.Now().UTC().Format(timeLayout), r.ID, k.command, k.script))
	return slowfs.Write(append(slowfs.MkdirAll(s.Dir, 0o700),
		slowfs.Create(name+draftSuffix, append(content, '\n'), 0o600),
		slowfs.Rename(name+draftSuffix, name+suffix),
		slowfs.Tidy(name+draftSuffix),
	)...)
}

func shorten(command []string) []string {
	room := maxCommand
	for i, word := range command {
		room -= len(word) + 1
		if room < 0 {
			return append(slices.Clone(command[:i]), word[:max(0, len(word)+room)]+"...")
		}
	}
	return command
}

// names lists the files with a suffix, oldest first.
func (s Store) names(suffix string) ([]string, error) {
	names, err := s.list()
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) })
	slices.Sort(names)
	return names, err
}

func (s Store) list() ([]string, error) {
	dir, err := os.Open(s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// expired returns the removals that make room for one more run, and those of what
// crashed writers left.
func (s Store) expired() (steps []slowfs.Step) {
	names, _ := s.list()
	var runs []string
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			runs = append(runs, name)
		} else if s.isOldDraft(name) {
			steps = append(steps, slowfs.Tidy(filepath.Join(s.Dir, name)))
		}
	}
	if len(runs) < MaxRuns {
		return steps
	}
	slices.Sort(runs)
	for _, name := range runs[:len(runs)-MaxRuns+1] {
		steps = append(steps, slowfs.Tidy(filepath.Join(s.Dir, name)))
	}
	return steps
}

func (s Store) isOldDraft(name string) bool {
	info, err := os.Lstat(filepath.Join(s.Dir, name))
	return err == nil && strings.HasSuffix(name, draftSuffix) && time.Since(info.ModTime()) > time.Hour
}

func (s Store) read(name string) (r Run, ok bool) {
	path := filepath.Join(s.Dir, name)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return r, false
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return r, false
	}
	err = json.Unmarshal(content, &r)
	return r, err == nil && r.Version >= 1
}

// Last returns the newest n runs, or all if n is 0, in the order in which they
// ended. It counts the files that it could not read.
func (s Store) Last(n int) (runs []Run, damaged int, err error) {
	names, err := s.names(suffix)
	for _, name := range slices.Backward(names) {
		if n > 0 && len(runs) == n {
			break
		}
		if r, ok := s.read(name); ok {
			runs = append(runs, r)
		} else {
			damaged++
		}
	}
	slices.Reverse(runs)
	return runs, damaged, err
}
