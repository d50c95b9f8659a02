package ledger

import (
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// Leftovers returns the processes that are proven to remain of an abandoned
// job: those recorded, and their descendants.
func (e Entry) Leftovers() []proc.ID {
	var ids []proc.ID
	for _, p := range append(proc.Descendants(e.Remains, nil), e.Remains...) {
		ids = append(ids, p.ID)
	}
	return ids
}

// Launches reports whether a record's launcher can be signalled on its word: it
// is that very process, and it has a record of this job open for writing.
func (l *Ledger) Launches(e Entry) bool {
	s, ok := e.Launcher.Stat()
	if !ok || e.Version != version || !e.Scope.Local() {
		return false
	}
	if proc.HasOpen(s, e.inode) {
		return true
	}
	// It may have left the queue for a claim since e was read.
	now, found := l.find(e)
	return found && now.Launcher == e.Launcher && proc.HasOpen(s, now.inode)
}

// Lists reports whether the job still has a live record.
func (l *Ledger) Lists(e Entry) bool {
	_, found := l.find(e)
	return found
}

func (l *Ledger) find(e Entry) (Entry, bool) {
	state, _ := l.Read()
	for _, now := range slices.Concat(state.Jobs, state.Queue) {
		if now.ID == e.ID && now.User == e.User {
			return now, true
		}
	}
	return Entry{}, false
}
