// Package history keeps a user's jobs: the runs that have ended, the jobs that
// are live, and the commands and logs of detached ones.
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
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// version is the format of each file. A later one may add fields, but not change these.
	version = 1
	// MaxRuns is how many runs are kept.
	MaxRuns = 2000
	// maxCommand bounds the bytes of a run's command line.
	maxCommand = 2048
	// maxAfter keeps a run within maxFile.
	maxAfter = 1000
	maxFile  = 64 << 10

	timeLayout  = "20060102T150405.000000"
	suffix      = ".json"
	draftSuffix = ".draft"
)

// A Store is the directory of runs. The other kinds of file have directories beside it.
type Store struct{ Dir string }

// ErrOff means that GPURUN_HISTORY turns the history off.
var ErrOff = errors.New("the history is turned off by GPURUN_HISTORY")

var errDamaged = errors.New("its file is damaged")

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

// Add stores a run. Its name is TIME-ID-COMMAND-SCRIPT.json, so that sorting and
// matching need open no file.
func (s Store) Add(r Run, k Key) error {
	name := fmt.Sprintf("%s-%s-%s-%s%s", time.Now().UTC().Format(timeLayout), r.ID, k.Command, k.Script, suffix)
	content, err := json.Marshal(r.bounded())
	if err != nil {
		return err
	}
	return slowfs.Write(publish(filepath.Join(s.Dir, name), content, r.Detached())...)
}

// parseName returns when the run in a file ended, and its ID.
func parseName(name string) (ended time.Time, id string) {
	stamp, rest, _ := strings.Cut(name, "-")
	id, _, _ = strings.Cut(rest, "-")
	ended, _ = time.Parse(timeLayout, stamp)
	return ended, id
}

// bounded is the run as it is stored.
func (r Run) bounded() Run {
	r.Version, r.Command, r.After = version, shorten(r.Command), r.After[:min(len(r.After), maxAfter)]
	return r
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

// publish returns the steps that make a private file appear whole. A durable one
// outlasts a crash of the machine, which takes milliseconds more.
func publish(path string, content []byte, durable bool) []slowfs.Step {
	dir, draft := filepath.Dir(path), path+draftSuffix
	steps := append(slowfs.MkdirAll(dir, 0o700), slowfs.Create(draft, append(content, '\n'), 0o600))
	if durable {
		steps = append(steps, slowfs.Sync(draft), slowfs.Rename(draft, path), slowfs.Sync(dir))
	} else {
		steps = append(steps, slowfs.Rename(draft, path))
	}
	return append(steps, slowfs.Tidy(draft))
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
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(content, &value)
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

// names lists the files of the runs, oldest first.
func (s Store) names() ([]string, error) {
	names, err := list(s.Dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) })
	slices.Sort(names)
	return names, err
}

func (s Store) read(name string) (Run, bool) {
	r, err := load[Run](filepath.Join(s.Dir, name), maxFile)
	return r, err == nil && r.Version >= 1
}

// Last returns the newest n runs, or all if n is 0, in the order in which they
// ended. It counts the files that it could not read.
func (s Store) Last(n int) (runs []Run, damaged int, err error) {
	names, err := s.names()
	type launch struct {
		id     string
		queued int64
	}
	seen := map[launch]bool{}
	for _, name := range slices.Backward(names) {
		if n > 0 && len(runs) == n {
			break
		}
		r, ok := s.read(name)
		this := launch{r.ID, r.QueuedAt().UnixNano()}
		switch {
		case !ok:
			damaged++
		case seen[this]: // two commands settled its record at once
		default:
			runs = append(runs, r)
			seen[this] = r.Queued != nil
		}
	}
	slices.Reverse(runs)
	return runs, damaged, err
}

// find returns the latest run that has an ID.
func (s Store) find(id string) (Run, bool) {
	names, _ := s.names()
	for _, name := range slices.Backward(names) {
		if strings.Contains(name, "-"+id+"-") {
			return s.read(name)
		}
	}
	return Run{}, false
}
