package history

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

const (
	// These keep a run within maxFile.
	maxCommand    = 2048
	maxParameters = 4096
	maxAfter      = 1000
	maxAttempts   = 20

	timeLayout = "20060102T150405.000000"
)

// ErrNoRun means that a job is neither live nor among the runs.
var ErrNoRun = errors.New("it is not in the history")

// Add stores a run for good. Its name is TIME-ID-COMMAND-SCRIPT.json, so that sorting and
// matching need open no file.
func (s Store) Add(r Run) error {
	name := fmt.Sprintf("%s-%s-%s-%s%s", time.Now().UTC().Format(timeLayout), r.ID, r.key.Command, r.key.Script, suffix)
	return save(s, filepath.Join(s.Dir, name), r.bounded(), r.mustLast())
}

// mustLast reports whether the job's files must outlast a power cut. An earlier job of its
// name would otherwise pass for it.
func (r Run) mustLast() bool { return r.Detached() || r.Name != nil }

// A fileName is that of a run.
type fileName string

func (n fileName) parts() (stamp, id string, key Key) {
	stamp, rest, _ := strings.Cut(strings.TrimSuffix(string(n), suffix), "-")
	id, rest, _ = strings.Cut(rest, "-")
	key.Command, key.Script, _ = strings.Cut(rest, "-")
	return stamp, id, key
}

func (n fileName) id() string {
	_, id, _ := n.parts()
	return id
}

func (n fileName) key() Key {
	_, _, key := n.parts()
	return key
}

func (n fileName) stored() time.Time {
	stamp, _, _ := n.parts()
	stored, _ := time.Parse(timeLayout, stamp)
	return stored
}

// bounded is the run as it is stored.
func (r Run) bounded() Run {
	r.Version, r.Command = version, shorten(r.Command)
	r.Parameters = shortenValues(r.Parameters)
	r.After = r.After[:min(len(r.After), maxAfter)]
	r.Attempts = r.Attempts[max(0, len(r.Attempts)-maxAttempts):]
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

func shortenValues(parameters job.Parameters) job.Parameters {
	if len(parameters.String()) <= maxParameters {
		return parameters
	}
	parameters = slices.Clone(parameters)
	room := maxParameters / len(parameters)
	for i, p := range parameters {
		if len(p.Value) > room {
			parameters[i].Value = strings.ToValidUTF8(p.Value[:room], "") + "..."
		}
	}
	return parameters
}

// names lists the files of the runs that match, oldest first.
func (s Store) names(match func(fileName) bool) (names []fileName, err error) {
	entries, err := list(s.Dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry, suffix) && match(fileName(entry)) {
			names = append(names, fileName(entry))
		}
	}
	slices.Sort(names)
	return names, err
}

func (s Store) read(name fileName) (Run, error) {
	r, err := load[Run](filepath.Join(s.Dir, string(name)), maxFile)
	isEndedRun := r.Version >= 1 && !r.Live()
	if err == nil && !isEndedRun {
		err = errDamaged
	}
	r.key = name.key()
	return s.relocated(r), err
}

// relocated finds a default log in a store that has been moved.
func (s Store) relocated(r Run) Run {
	if r.Detached() && strings.HasSuffix(*r.Log, "/logs/"+r.ID+logSuffix) {
		r.Log = new(s.LogPath(r.ID))
	}
	return r
}

// find returns the latest run of each ID that has one.
func (s Store) find(ids ...string) (map[string]Run, error) {
	found, wanted := map[string]Run{}, map[string]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	if len(wanted) == 0 {
		return found, nil
	}
	names, err := s.names(func(n fileName) bool { return wanted[n.id()] })
	for _, name := range names {
		delete(found, name.id())
		if run, err := s.read(name); err == nil {
			found[name.id()] = run
		}
	}
	return found, err
}

// LookAll returns some jobs as they are now, by ID. It leaves out those that it does not
// have, and costs little while they are live.
func (s Store) LookAll(ids []string) (map[string]Run, error) {
	feeds, err := s.feedsOf(ids)
	if err != nil {
		return nil, err
	}
	found, err := s.withFiles(ids)
	if err == nil {
		s.addUnfed(found, ids, feeds)
	}
	return found, err
}

// HasFile reports whether a job has been stored under its own ID. In doubt it has.
func (s Store) HasFile(id string) bool {
	found, err := s.withFiles([]string{id})
	return err != nil || len(found) > 0
}

func (s Store) withFiles(ids []string) (map[string]Run, error) {
	// A job is stored as a run before it stops being live, so in this order none is missed.
	found := map[string]Run{}
	for _, run := range s.unstored(ids) {
		found[run.ID] = run
	}
	var ended []string
	for _, id := range ids {
		run, err := s.fromRecord(id)
		_, noted := found[id]
		switch {
		case err == nil:
			found[id] = run
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		case !noted:
			ended = append(ended, id)
		}
	}
	runs, err := s.find(ended...)
	maps.Copy(found, runs)
	return found, err
}

// Look returns one job, live or ended.
func (s Store) Look(id string) (Run, error) {
	runs, err := s.LookAll([]string{id})
	run, found := runs[id]
	if err == nil && !found {
		return Run{}, ErrNoRun
	}
	return run, err
}

// Run returns all that is stored on a job.
func (s Store) Run(j *job.Job) (Run, error) {
	if j.File == "" {
		return s.Look(j.ID)
	}
	return s.read(fileName(j.File))
}
