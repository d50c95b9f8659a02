package ledger

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// A waitNote is what has changed about a waiter since it wrote its record. Most
// waiters have none.
type waitNote struct {
	Version int       `json:"version"`
	Revised *revision `json:"revised,omitempty"`
	Promise promise   `json:"promise,omitzero"`
}

func (n waitNote) isEmpty() bool { return n.Version == 0 }

func (n waitNote) revisionOr(recorded revision) revision {
	if n.Revised == nil {
		return recorded
	}
	return *n.Revised
}

// A revision is the part of a wait record that a note may replace.
type revision struct {
	Want          Want          `json:"want"`
	Exclusive     bool          `json:"exclusive,omitempty"`
	AmongSiblings bool          `json:"among_siblings,omitempty"`
	TimeLimit     time.Duration `json:"time_limit_ns,omitempty"`
}

func (a Applicant) revision() revision {
	return revision{
		Want: *a.want(), Exclusive: a.Request.Exclusive, AmongSiblings: a.Request.AmongSiblings,
		TimeLimit: boundedDuration(a.TimeLimit),
	}
}

func (r Record) revision() revision {
	want := *r.Want
	want.Fraction, want.PollGroup = 0, ""
	return revision{Want: want, Exclusive: r.Exclusive, AmongSiblings: r.AmongSiblings, TimeLimit: r.TimeLimit}
}

func (r Record) revised(to revision) Record {
	if r.Want != nil {
		to.Want.PollGroup = r.Want.PollGroup
	}
	r.Want, r.Exclusive, r.AmongSiblings, r.TimeLimit = &to.Want, to.Exclusive, to.AmongSiblings, boundedDuration(to.TimeLimit)
	return r
}

// demandsMoreThan reports whether GPUs that would do for other might not for r.
func (r revision) demandsMoreThan(other revision) bool {
	if !slices.Equal(r.Want.Among, other.Want.Among) || r.Want.Count != other.Want.Count {
		return true
	}
	larger := r.Exclusive || r.Want.Bytes > other.Want.Bytes
	return larger && !other.Exclusive
}

// withWaitNote returns a waiter as its note has it.
func (s *scan) withWaitNote(e Entry) Entry {
	if !s.listed[notePrefix+e.key] {
		return e
	}
	content, _ := s.noteOf(e, maxRecord)
	var note waitNote
	if err := json.Unmarshal(content, &note); err != nil {
		return e
	}
	if note.Revised != nil && note.Revised.Want.valid() {
		e.Record = e.revised(*note.Revised)
	}
	if len(note.Promise.GPUs) <= maxGPUs && len(note.Promise.Asked) <= maxIDs {
		e.promise = note.Promise
	}
	return e
}

// revise tells the others what the waiter wants now, and reports whether that is new.
func (t *ticket) revise(to revision) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if reflect.DeepEqual(to, t.note.revisionOr(t.record.revision())) {
		return false
	}
	t.note.Revised = &to
	t.noteChanged()
	// The next beat shows the waiter to the first release, or hides it.
	t.heartbeat.Reset(0)
	return true
}

// setPromise returns once the others can see the promise.
func (t *ticket) setPromise(p promise) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.note.Promise = p
	t.noteChanged()
}

func (t *ticket) noteChanged() {
	t.note.Version, t.noted = version, false
	if d, err := openDir(t.ledger.Path); err == nil {
		t.saveNote(d)
		d.close()
	}
}

// saveNote writes the note if it has changed. What fails is tried at the next beat.
func (t *ticket) saveNote(d dir) {
	if t.noted || t.file == nil {
		return
	}
	content, err := json.Marshal(t.note)
	if err != nil {
		return
	}
	f, err := d.publish(notePrefix+t.key, content, recordMode)
	if err != nil {
		return
	}
	t.noted = true
	_ = f.Close()
}
