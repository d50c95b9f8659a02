// Package jobs finds the caller's jobs by what people call them, waits for them, and
// works out what to run again.
package jobs

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// A Job is one of the caller's, as far as it has got.
type Job = history.Run

// A List is jobs in the order in which they were launched.
type List []Job

// loadPatience allows for 2,000 files on a slow NFS server.
const loadPatience = time.Minute

// A reading is the live records and the last runs.
type reading struct {
	recorded, ended List
	damaged         int
}

func read(store history.Store, n int) (reading, error) {
	r, err := slowfs.Within(context.Background(), loadPatience, func() (r reading, err error) {
		// A job is stored as a run before it stops being live, so in this order none is missed.
		r.recorded, err = store.Recorded()
		if err == nil {
			r.ended, r.damaged, err = store.Last(n)
		}
		return r, err
	})
	if err != nil {
		return reading{}, fmt.Errorf("cannot read the history: %w", err)
	}
	return r, nil
}

// Load returns all of the caller's jobs that are live or in the history.
func Load(store history.Store) (List, error) {
	r, err := read(store, 0)
	return r.recorded.With(r.ended), err
}

// Ended returns the last n runs, or all if n is 0, in the order in which they ended. It
// counts the files that it could not read.
func Ended(store history.Store, n int) (runs List, damaged int, err error) {
	r, err := read(store, n)
	if err == nil {
		// Stored environments must go in time, even if their user runs no more jobs.
		_ = slowfs.Do(context.Background(), briefPatience, store.Prune)
	}
	// On a full disk, a job that was lost is only among the records.
	unstored := r.recorded.Where(func(j Job) bool { return !j.Live() && !r.ended.has(j.ID) })
	return append(r.ended, unstored...), r.damaged, err
}

// OnThisHost tells a job from those of other hosts that share the home directory.
func OnThisHost(j Job) bool {
	host, _ := os.Hostname()
	return j.Host == host
}

// With adds the jobs that are not in the list yet.
func (l List) With(others []Job) List {
	listed := map[string]bool{}
	for _, j := range l {
		listed[j.ID] = true
	}
	all := slices.Concat(l, List(others).Where(func(j Job) bool { return !listed[j.ID] }))
	slices.SortStableFunc(all, func(a, b Job) int { return a.QueuedAt().Compare(b.QueuedAt()) })
	return all
}

// Where returns the jobs that match.
func (l List) Where(match func(Job) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(j Job) bool { return !match(j) })
}

func (l List) has(id string) bool {
	return slices.ContainsFunc(l, func(j Job) bool { return j.ID == id })
}

// An UnknownError says that a word means no job.
type UnknownError struct{ Word string }

func (e UnknownError) Error() string { return fmt.Sprintf("there is no job %q", e.Word) }

// Find returns the jobs that a word means: a whole ID, else a name, else the start of
// an ID, else a pattern of names. byName is true for a name and a pattern.
func (l List) Find(word string) (found List, byName bool, err error) {
	if word == "" {
		return nil, false, UnknownError{word}
	}
	if found := l.Where(func(j Job) bool { return j.ID == word }); len(found) > 0 {
		return found, false, nil
	}
	if found := l.named(word); len(found) > 0 {
		return found, true, nil
	}
	found = l.Where(func(j Job) bool { return strings.HasPrefix(j.ID, word) })
	if live := found.Where(Job.Live); len(live) > 0 {
		found = live
	}
	if len(found) > 1 {
		return nil, false, fmt.Errorf("%q is the start of %d jobs' IDs", word, len(found))
	}
	if len(found) == 1 {
		return found, false, nil
	}
	found = l.matching(word)
	if len(found) == 0 {
		return nil, false, UnknownError{word}
	}
	return found, true, nil
}

// FindAll returns each job that any of the words means, once.
func (l List) FindAll(words []string) (List, error) {
	var all List
	for _, word := range words {
		found, _, err := l.Find(word)
		if err != nil {
			return nil, err
		}
		all = append(all, found.Where(func(j Job) bool { return !all.has(j.ID) })...)
	}
	return all, nil
}

// named returns the jobs of that name that are live, else the latest.
func (l List) named(name string) List {
	all := l.Where(func(j Job) bool { return j.NameOrEmpty() == name })
	if live := all.Where(Job.Live); len(live) > 0 {
		return live
	}
	return all[max(0, len(all)-1):]
}

// matching returns what each name that fits a pattern means.
func (l List) matching(pattern string) List {
	// A slash is an ordinary letter in a name, and NUL is in none.
	flat := strings.NewReplacer("/", "\x00").Replace
	fitting := l.Where(func(j Job) bool {
		fits, _ := path.Match(flat(pattern), flat(j.NameOrEmpty()))
		return j.Name != nil && fits
	})
	byName := map[string]List{}
	for _, j := range fitting {
		byName[*j.Name] = append(byName[*j.Name], j)
	}
	for name, namesakes := range byName {
		byName[name] = namesakes.named(name)
	}
	return fitting.Where(func(j Job) bool { return byName[*j.Name].has(j.ID) })
}
