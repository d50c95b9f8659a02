package job

import (
	"slices"
	"strings"
)

// A Submission is a spec with what was settled when the job was given. It is all that it
// takes to run the job, so a detached job's gpurun is told only where to find it.
type Submission struct {
	Spec `json:"spec"`
	ID   string `json:"id"`
	// Log is the path of a detached job's output.
	Log string `json:"log,omitzero"`
	// Follows are the jobs that the words of --after meant.
	Follows []Dependency `json:"follows,omitzero"`
	// Files are a sweep's program and scripts, as they were when it was given. Any other
	// job's gpurun looks for itself.
	Files []File `json:"files,omitzero"`
	// RequeueOf is the ID of the job that this one continues.
	RequeueOf string `json:"requeue_of,omitzero"`
	// Sweep is the ID of the sweep that it is a run of.
	Sweep string `json:"sweep,omitzero"`
	Row   Row    `json:"row,omitzero"`
	// IsFeed means that it is not run, but has a Plan of runs.
	IsFeed bool `json:"feed,omitzero"`
}

// Detached reports whether the job runs apart from its caller.
func (s Submission) Detached() bool { return s.Log != "" }

// A Dependency is a job that another follows.
type Dependency struct {
	ID string `json:"id"`
	// ByName is in some stored runs, and decides nothing.
	ByName bool `json:"by_name,omitzero"`
	// Sweep means that ID is a sweep's, and stands for its runs.
	Sweep bool `json:"sweep,omitzero"`
	// AnyOutcome means that it only has to end.
	AnyOutcome bool `json:"any_outcome,omitzero"`
}

// A File is a command's program or script, as it was when the job was queued.
type File struct {
	// Word is what the command calls it.
	Word string `json:"word"`
	Path string `json:"path"`
	// Print differs once its content does.
	Print string `json:"print"`
}

// filesOf returns those that a command names, among the files of a whole sweep.
func filesOf(command []string, files []File) []File {
	return slices.DeleteFunc(slices.Clone(files), func(f File) bool {
		return !slices.ContainsFunc(command, func(word string) bool { return word == f.Word || slices.Contains(strings.Fields(word), f.Word) })
	})
}
