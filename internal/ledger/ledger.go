// Package ledger keeps claims and waiters as files, in a directory that all users
// share. It reads, publishes, locks and wakes, and decides nothing. There is no daemon,
// and no lock that one launcher could keep from another. docs/sharing.md describes the
// files.
//
// A running job has a [Claim], and a queued one a [Waiter]. Each is a [Record], which
// never changes and counts for as long as its writer has it locked. What does change
// goes in the [Note] beside it. [Ledger.Read] gives everybody's as a [State].
//
// Everything in the directory is untrusted. Files are opened relative to it, without
// following links and without blocking, and are bounded in size.
package ledger

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A Ledger is a state directory.
type Ledger struct {
	Path string

	mu sync.Mutex
	// cache has the records of the last scan by name, since a record never changes.
	cache map[string]cachedRecord
	kept  []keptClaim
}

// Read reads the directory, and removes the caller's dead records. A directory that
// does not exist is empty.
func (l *Ledger) Read() (State, error) { return l.read(everything) }

// ReadClaims is Read for the Jobs and the Abandoned alone. A long queue does not slow it.
func (l *Ledger) ReadClaims() (State, error) { return l.read(claimsOnly) }

func (l *Ledger) read(wanted func(name string) bool) (State, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	path := resolve(l.Path)
	state, cache, err := scanDir(path, wanted, l.cache)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return State{}, l.unusable(err)
	}
	l.cache = cache
	state.addJobs(claimsInOtherDefault(path))
	state.HasDeleted = state.addJobs(l.keptClaims())
	state.sort()
	return state, nil
}

// Forget drops the records that were read, which each of hundreds of waiters would keep.
func (l *Ledger) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cache = nil
}

// HasQueue reports whether anyone may be waiting, without reading a record.
func (l *Ledger) HasQueue() bool {
	var names []string
	_ = l.in(func(d dir) (err error) { names, err = d.names(); return err })
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, waitPrefix) })
}

// Create makes the directory, or opens it to all users, if that is still to do.
func (l *Ledger) Create() error { return l.write(func(dir) error { return nil }) }

// Check reports whether claims can be made.
func (l *Ledger) Check() error {
	return l.write(func(d dir) error {
		file, draft, err := d.draft([]byte("\n"), 0o600)
		if err != nil {
			return err
		}
		d.remove(draft)
		return file.Close()
	})
}

// in works in the directory if it exists, and write makes it if it does not.
func (l *Ledger) in(work func(dir) error) error    { return l.opened(openDir, work) }
func (l *Ledger) write(work func(dir) error) error { return l.opened(createDir, work) }

func (l *Ledger) opened(open func(path string) (dir, error), work func(dir) error) error {
	d, err := open(l.Path)
	if err == nil {
		err = work(d)
		d.close()
	}
	return l.unusable(err)
}

func (l *Ledger) unusable(err error) error {
	if err == nil {
		return nil
	}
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
