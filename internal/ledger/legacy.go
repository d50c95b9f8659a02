package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/policy"
)

// A waiter of the first release neither records its user's share nor asks anybody to
// leave. The others do both for it.

// legacyShares has the users' shares, by the house rules as the caller sees them.
type legacyShares struct {
	rules  *policy.Watcher
	byUser map[int]*int
}

// apply gives each such waiter its share, where that decides whether a job leaves.
func (l *legacyShares) apply(s State) {
	if !slices.ContainsFunc(s.Queue, Entry.isLegacy) || !slices.ContainsFunc(s.Jobs, Entry.makesWay) {
		return
	}
	l.refresh()
	for i, e := range s.Queue {
		if e.isLegacy() {
			want := *e.Want // the cache has the original
			want.MaxGPUs = l.of(e.User)
			s.Queue[i].Want = &want
		}
	}
}

func (l *legacyShares) refresh() {
	ctx := context.Background()
	if l.rules == nil {
		l.rules, l.byUser = policy.Watch(ctx), map[int]*int{}
		return
	}
	changed := l.rules.Refresh(ctx)
	if changed {
		clear(l.byUser)
	}
}

func (l *legacyShares) of(user int) *int {
	share, known := l.byUser[user]
	if known {
		return share
	}
	if limit := l.rules.Policy.For(user).MaxGPUs; limit.Set {
		share = &limit.Value
	}
	l.byUser[user] = share
	return share
}

// pollForLegacy returns such a waiter if two looks agree that the job should leave for it.
func (l *Ledger) pollForLegacy(ctx context.Context, id string, driver Driver) (waiter Entry, found bool) {
	if !l.hasLegacyWaiter() {
		driver.Close()
		return Entry{}, false
	}
	look := func() (Entry, bool) {
		reading, err := driver.Read(ctx, nil)
		if err != nil {
			return Entry{}, false
		}
		state, _ := l.Read()
		return state.legacyInNeedOf(id, reading.Snapshot)
	}
	if _, found := look(); !found {
		return Entry{}, false
	}
	time.Sleep(secondLook)
	return look()
}

// hasLegacyWaiter reads only the wait records that have no passed file, as this
// release's do. A sweep may have hundreds of those.
func (l *Ledger) hasLegacyWaiter() bool {
	d, err := openDir(l.Path)
	if err != nil {
		return false
	}
	defer d.close()
	names, _ := d.names()
	hasPassed := map[string]bool{}
	for _, name := range names {
		if prefix, key := splitName(name); prefix == passedPrefix {
			hasPassed[key] = true
		}
	}
	mayBeLegacy := func(name string) bool {
		prefix, key := splitName(name)
		return prefix == waitPrefix && !hasPassed[key]
	}
	if !slices.ContainsFunc(names, mayBeLegacy) {
		return false
	}
	state, _, _ := scanDir(d, mayBeLegacy, nil)
	return slices.ContainsFunc(state.Queue, func(e Entry) bool { return e.isLegacy() && !e.Asleep })
}
