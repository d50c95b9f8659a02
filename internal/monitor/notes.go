package monitor

import (
	"slices"

	"github.com/gpurun/gpurun/internal/ui"
)

// A Kind is a subject on which a run gets at most one note.
type Kind string

// The kinds.
const (
	Stray    Kind = "stray"
	Growth   Kind = "growth"
	Idle     Kind = "idle"
	Crowded  Kind = "crowded"
	Overrun  Kind = "overrun"
	Intruder Kind = "intruder"
	OOM      Kind = "oom"

	SharedMemory Kind = "shared-memory"
)

// A Note is something that the job's owner should know, and what to do about it.
type Note struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// notes holds at most one of each kind.
type notes []Note

func (n notes) has(kind Kind) bool {
	return slices.ContainsFunc(n, func(note Note) bool { return note.Kind == kind })
}

func (n *notes) add(kind Kind, text string) {
	if !n.has(kind) {
		*n = append(*n, Note{kind, text})
	}
}

// Say tells the user of some notes.
func Say(log *ui.Log, notes []Note) {
	for _, n := range notes {
		log.Warn(string(n.Kind), "note: "+n.Text, ui.Field("kind", n.Kind), ui.Field("text", n.Text))
	}
}
