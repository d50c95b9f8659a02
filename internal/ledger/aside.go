package ledger

import (
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
)

// An Aside is the record of a launcher that holds no GPU and waits for none: that of a job
// which needs none, or a sweep's feeder. It is for `status` and `cancel`, and has no part
// in anyone's turn.
type Aside struct{ record ownRecord }

// StandAside publishes one for the caller. Of r it takes what describes the job.
func (l *Ledger) StandAside(r Record, command []string) *Aside {
	a := &Aside{ownRecord{ledger: l, prefix: asidePrefix, content: r.OfCaller(command).encode(), note: Note{ID: r.ID}, lost: true}}
	a.record.BeatEvery(SlowHeartbeat)
	return a
}

// Progress is how far the launcher of an Aside has got.
type Progress struct {
	// Started means that its job is running.
	Started bool `json:"started,omitempty"`
	// Runs is how many of its sweep's have yet to be queued.
	Runs int `json:"runs,omitempty"`
	// Hold says what it waits for.
	Hold string `json:"hold,omitempty"`
}

func (p Progress) bounded() Progress {
	const maxRuns = 1_000_000
	return Progress{Started: p.Started, Runs: min(max(0, p.Runs), maxRuns), Hold: boundedText(p.Hold)}
}

// Update publishes its progress.
func (a *Aside) Update(p Progress) { a.record.Note(func(n *Note) { n.Progress = p }) }

// Leave removes the record. A feeder's last runs keep its promotion.
func (a *Aside) Leave() {
	a.passPromotionOn()
	a.record.close(a.record.removeFiles)
}

// Queued tells a job that waits from one that runs.
func (e Entry) Queued() bool { return e.Record.Queued() && !e.Note.Progress.Started }

// IsFeeder reports whether the entry stands for runs of a sweep.
func (e Entry) IsFeeder() bool { return e.Note.Progress.Runs > 0 }

// promoteRuns gives each waiting run the promotion of its feeder, which may have come before it.
func (s *State) promoteRuns() {
	for _, feeder := range s.Asides {
		if feeder.Promoted.IsZero() {
			continue
		}
		for i, e := range s.Queue {
			if e.User == feeder.User && job.FeedOf(e.ID) == feeder.ID && e.Promoted.Before(feeder.Promoted) {
				s.Queue[i].Promoted = feeder.Promoted
			}
		}
	}
}

func (a *Aside) passPromotionOn() {
	a.record.mu.Lock()
	book, id, key := a.record.ledger, a.record.note.ID, a.record.key
	a.record.mu.Unlock()
	promoted := false
	_ = book.in(func(d dir) error { promoted = d.has(firstPrefix + key); return nil })
	if promoted {
		state, _ := book.Read()
		_ = book.Promote(lists.Filter(Own(state.Queue), func(e Entry) bool { return job.FeedOf(e.ID) == id }))
	}
}
