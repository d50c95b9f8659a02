package history

import (
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// lessons is how many of the latest runs are heeded.
	lessons = 5
	// maxOpened bounds the search for them.
	maxOpened = 200
	// longEnough is how long a run that did not succeed must have lasted to teach.
	longEnough = 10 * time.Minute
	// noScript is the key of a command that has no script, such as `python -c`.
	noScript = "0"
)

// A Key says which runs are alike.
type Key struct {
	Command string `json:"command"`
	Script  string `json:"script"`
}

// keyOf returns the key of a job that is run in dir.
func keyOf(dir string, sub job.Submission) Key {
	k := Key{Command: commandKey(dir, sub), Script: noScript}
	if script := scriptOf(dir, sub.Command); script != "" {
		k.Script = digest(script)
	}
	return k
}

// commandKey is a Key's Command. Runs of a sweep may differ only in their variables.
func commandKey(dir string, sub job.Submission) string {
	words := append([]string{dir}, sub.Command...)
	if len(sub.Row.Unseen) > 0 {
		words = append(words, sub.Row.Unseen.String())
	}
	return digest(words...)
}

func digest(words ...string) string {
	h := fnv.New64a()
	_, _ = h.Write([]byte(strings.Join(words, "\x00")))
	return fmt.Sprintf("%016x", h.Sum64())
}

// runners run what their arguments name. Versions are cut off: python3.12.
var runners = []string{
	"python", "ipython", "pypy", "bash", "sh", "dash", "zsh", "julia", "Rscript", "node", "perl", "java",
	"torchrun", "accelerate", "deepspeed", "mpirun", "mpiexec", "srun", "uv", "poetry", "pixi", "conda", "mamba", "micromamba",
	"env", "nohup", "nice", "time", "timeout", "taskset", "numactl", "stdbuf", "apptainer", "singularity",
}

var scriptSuffixes = []string{".py", ".sh", ".jl", ".R", ".js", ".pl", ".jar", ".ipynb"}

func isRunner(word string) bool {
	return slices.Contains(runners, strings.TrimRight(filepath.Base(word), "0123456789."))
}

// scriptOf returns what a command runs, whatever its arguments.
func scriptOf(dir string, command []string) string {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(dir, path)
	}
	if !isRunner(command[0]) {
		if strings.Contains(command[0], "/") {
			return absolute(command[0])
		}
		return dir + "\x00" + command[0]
	}
	for i := 1; i < len(command); i++ {
		word := command[i]
		switch {
		case word == "-c":
			return ""
		case word == "-m" && i+1 < len(command) && !strings.HasPrefix(command[i+1], "torch.distributed."):
			return dir + "\x00-m " + command[i+1]
		case isRunner(word):
			continue
		}
		if isScript(absolute(word)) {
			return absolute(word)
		}
	}
	return ""
}

func isScript(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	return slices.Contains(scriptSuffixes, filepath.Ext(path)) || info.Mode()&0o111 != 0
}

// A Lesson is what earlier runs say that a job needs on each GPU.
type Lesson struct {
	Peak, Need int64
	// Exact is false if the runs were of the same script with other arguments.
	Exact bool
}

// learn looks at the latest runs of the same command, or else at those of the same script
// in the job's own batch. A smoke test says nothing about the sweep that follows it.
func (s Store) learn(k Key, inBatch func(Run) bool) (Lesson, bool) {
	sameCommand := func(n fileName) bool { return n.key().Command == k.Command }
	sameScript := func(n fileName) bool { return k.Script != noScript && n.key().Script == k.Script }
	names, _ := s.names(func(n fileName) bool { return sameCommand(n) || sameScript(n) })
	peak := s.peakOf(names, sameCommand, func(Run) bool { return true })
	exact := peak > 0
	if !exact {
		peak = s.peakOf(names, sameScript, inBatch)
	}
	return lessonOf(peak, exact), peak > 0
}

func lessonOf(peak int64, exact bool) Lesson {
	// The peak is sampled, so it may have been missed by a little.
	const step = 128 * text.MiB
	need := peak + max(peak/10, 256*text.MiB)
	return Lesson{Peak: peak, Need: (need + step - 1) / step * step, Exact: exact}
}

func (s Store) peakOf(names []fileName, alike func(fileName) bool, counts func(Run) bool) (most int64) {
	heeded, opened := 0, 0
	for _, name := range slices.Backward(names) {
		if !alike(name) {
			continue
		}
		opened++
		if heeded == lessons || opened > maxOpened {
			break
		}
		r, err := s.read(name)
		if peak, teaches := r.lesson(); err == nil && teaches && counts(r) {
			most = max(most, peak)
			heeded++
		}
	}
	return most
}

func (r Run) lesson() (peak int64, teaches bool) {
	peak, _ = Peak(r.GPUs)
	// A run that died early never reached its size.
	diedEarly := r.ExitCode != 0 && r.Lasted() < longEnough
	return peak, peak > 0 && peak <= 1<<50 && !diedEarly
}

// A batch is a live job's, among the jobs with its script and directory.
type batch struct {
	store Store
	self  Run
	once  sync.Once
	began time.Time
}

// has reads the whole history only for a run that had ended when the job came, and only once.
func (b *batch) has(other Run, at location) bool {
	if other.Dir != at.dir {
		return false
	}
	if other.EndedAt().After(b.self.QueuedAt()) {
		return true
	}
	b.once.Do(func() { b.began = b.beginning(at) })
	return !other.Job().Queued.Before(b.began)
}

func (b *batch) beginning(at location) time.Time {
	run := b.self
	run.Dir, run.key = at.dir, at.key
	self := run.Job()
	all, _ := b.store.Load()
	alike := all.Jobs.Where(func(j *job.Job) bool { return j.Script == self.Script && j.Dir == self.Dir && j.ID != self.ID })
	alike = append(alike, self)
	alike.Sort()
	return alike.BatchBegan(self)
}
