// Package ledger keeps the claims and the queue in a directory that all users
// share. There is no daemon, and no lock that one launcher could keep from
// another. docs/sharing.md describes the files.
//
// A running job has a claim, and a queued one a wait record. Each is a file that
// never changes, and counts for as long as its writer has it locked. What does
// change about a job goes in the note beside its record.
//
// [Ledger.Acquire] is the whole life of a request:
//
//   - It reads the GPUs and the directory, asks package placement, and publishes a
//     claim (publish.go).
//   - If it does not fit only because of a job that is ending, it waits for that
//     (ending.go).
//   - If it does not fit and may wait, it publishes a wait record and sleeps
//     (wait.go, ticket.go). One waiter polls the driver for all, and wakes those
//     that fit (poller.go). A wake-up is only a hint: each then tries for itself.
//   - If it would fit once some borrowers or idle jobs had left, it names them in its
//     note (promise.go). Their own launchers read that, and end them (yield.go).
//
// A launcher that is killed loses its locks, and with them its records (dead.go). One
// that is suspended keeps them, but misses its heartbeats, and the others pass it over
// (heartbeat.go). If the directory is deleted, each writes its record again (watch.go,
// deleted.go).
//
// The other files:
//
//   - The directory: path.go, dir.go. Its formats: record.go, waitnote.go.
//   - Reading it: scan.go gives a State (state.go). owners.go and places.go turn that
//     into what placement takes, and outlook.go into who waits for whom.
//   - The caller's request and claim: applicant.go, claim.go, requeue.go, ranks.go.
//   - A sleeping waiter: sleep.go, wake.go, position.go, passes.go.
//   - The machine as it will be once some jobs have gone: forecast.go.
//   - Commands: cancel.go, promote.go. Waiters of the first release: legacy.go.
//
// Everything in the directory is untrusted. Files are opened relative to it,
// without following links and without blocking, and are bounded in size.
package ledger

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A Ledger is a state directory.
type Ledger struct {
	Path string

	mu sync.Mutex
	// cache has the records of the last scan by name, since a record never changes.
	cache map[string]cachedRecord
	// deleted are live claims whose files have lost their names.
	deleted []openClaim
	legacy  legacyShares
}

// Read reads the directory, and removes the caller's dead records. A directory
// that does not exist is empty.
func (l *Ledger) Read() (State, error) { return l.openAndRead(everything) }

// ReadClaims is Read for the Jobs and the Abandoned alone. A long queue does not slow it.
func (l *Ledger) ReadClaims() (State, error) { return l.openAndRead(claimsOnly) }

func (l *Ledger) openAndRead(wanted func(name string) bool) (State, error) {
	d, err := openDir(l.Path)
	if errors.Is(err, unix.ENOENT) {
		return State{}, nil
	}
	if err != nil {
		return State{}, l.unusable(err)
	}
	defer d.close()
	return l.read(d, wanted)
}

// read scans d, and adds the claims that are alive elsewhere.
func (l *Ledger) read(d dir, wanted func(name string) bool) (State, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state, cache, err := scanDir(d, wanted, l.cache)
	if err != nil {
		return State{}, l.unusable(err)
	}
	l.cache = cache
	for _, job := range slices.Concat(l.deletedClaims(), claimsInOtherDefault(d.path)) {
		if !slices.ContainsFunc(state.Jobs, job.sameJob) {
			state.Jobs = append(state.Jobs, job)
		}
	}
	state.sort()
	state.readPasses(d)
	l.legacy.apply(state)
	return state, nil
}

// Check reports whether claims can be made.
func (l *Ledger) Check() error {
	d, err := createDir(l.Path)
	if err != nil {
		return l.unusable(err)
	}
	defer d.close()
	file, draft, err := d.draft([]byte("\n"), 0o600)
	if err != nil {
		return l.unusable(err)
	}
	d.remove(draft)
	return file.Close()
}

func (l *Ledger) unusable(err error) error {
	return fmt.Errorf("cannot use the state directory %s: %w", resolve(l.Path), err)
}

// NewID returns a random job ID.
func NewID() string { return randomHex(4) }

func newKey() string { return randomHex(8) }

func randomHex(bytes int) string {
	raw := make([]byte, bytes)
	_, _ = rand.Read(raw) // it never fails
	return hex.EncodeToString(raw)
}

func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}
